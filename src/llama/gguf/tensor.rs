//! The table of tensors, and its short form in a digest.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{Read, Seek};

use serde::{Deserialize, Serialize};

use super::layers::MAX_LAYER;
use super::{HeaderProblem, HeaderReader, Layers, Result, TensorType, at_most};

/// The largest real models have about 3,000.
pub const MAX_TENSORS: u64 = 32_768;
const MAX_ELEMENTS: u64 = 1 << 40;
/// Twice `GGML_MAX_NAME`, for forks that raise it.
const MAX_NAME_BYTES: usize = 128;
const LAYER_MARK: &str = "{}";

/// Up to four dimensions in ggml's order, the length of a row first. Written `4096x1024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TensorShape([u64; 4]);

impl TensorShape {
    fn new(dimensions: &[u64]) -> Option<Self> {
        let mut padded = [1; 4];
        padded.get_mut(..dimensions.len())?.copy_from_slice(dimensions);
        let elements = padded.iter().try_fold(1, |elements, &length| length.max(1).checked_mul(elements))?;
        (elements <= MAX_ELEMENTS).then_some(Self(padded))
    }

    /// The length of a row: what a matrix takes in.
    pub fn columns(self) -> u64 {
        self.0[0]
    }

    /// The rows of one matrix: what it gives out.
    pub fn rows(self) -> u64 {
        self.0[1]
    }

    /// The number of matrices, such as one for each expert or head.
    pub fn matrices(self) -> u64 {
        self.0[2] * self.0[3]
    }

    pub fn elements(self) -> u64 {
        self.0.iter().product()
    }

    /// The size as `kind`, if that is known and each row is a whole number of its blocks.
    pub fn bytes_as(self, kind: TensorType) -> Option<u64> {
        let (elements, bytes) = kind.block()?;
        self.columns().is_multiple_of(elements).then(|| self.elements() / elements * bytes)
    }
}

impl fmt::Display for TensorShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let last = self.0.iter().rposition(|&length| length != 1).unwrap_or(0);
        f.pad(&self.0[..=last].iter().map(u64::to_string).collect::<Vec<_>>().join("x"))
    }
}

impl From<TensorShape> for String {
    fn from(shape: TensorShape) -> Self {
        shape.to_string()
    }
}

impl TryFrom<String> for TensorShape {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let dimensions: Option<Vec<u64>> = text.split('x').map(|length| length.parse().ok()).collect();
        dimensions.and_then(|dimensions| Self::new(&dimensions)).ok_or_else(|| format!("`{text}` is not a shape"))
    }
}

/// One tensor, or the same one in several layers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorGroup {
    /// With `{}` in place of the layer's number, unless `layers` is empty.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: TensorType,
    pub shape: TensorShape,
    /// Of each tensor. It is stored because the type may be one that we do not know.
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "Layers::is_empty")]
    pub layers: Layers,
}

impl TensorGroup {
    pub fn count(&self) -> u64 {
        self.layers.len().max(1) as u64
    }

    pub fn name_in(&self, layer: usize) -> String {
        self.name.replacen(LAYER_MARK, &layer.to_string(), 1)
    }

    /// The full name of each tensor.
    pub fn names(&self) -> impl Iterator<Item = String> + '_ {
        let alone = self.layers.is_empty().then(|| self.name.clone());
        alone.into_iter().chain(self.layers.iter().map(|layer| self.name_in(layer)))
    }

    /// Whether these are routed experts, which `--cpu-moe` moves, rather than the trunk that every token uses.
    pub fn is_expert(&self) -> bool {
        self.name.contains("_exps") || self.name.contains("_chexps")
    }
}

pub struct TensorInfo {
    pub name: String,
    kind: TensorType,
    shape: TensorShape,
    offset: u64,
    bytes: u64,
}

/// Reads the table, and checks that the file is long enough for all that it lists.
pub fn read_table(input: &mut HeaderReader<impl Read + Seek>, count: u64, alignment: u64) -> Result<Vec<TensorInfo>> {
    let mut tensors = (0..count).map(|_| read_entry(input)).collect::<Result<Vec<_>, _>>()?;
    tensors.sort_by_key(|tensor| tensor.offset);
    let data_start = input.position().next_multiple_of(alignment);
    let mut next_offset = input.size().saturating_sub(data_start);
    for tensor in tensors.iter_mut().rev() {
        let gap = next_offset.saturating_sub(tensor.offset);
        tensor.bytes = match tensor.kind.block() {
            None => gap,
            Some(_) => tensor.shape.bytes_as(tensor.kind).ok_or_else(|| {
                HeaderProblem::Damaged(format!("the rows of {:?} are not whole blocks of {}", tensor.name, tensor.kind))
            })?,
        };
        let needed = data_start.saturating_add(tensor.offset).saturating_add(tensor.bytes);
        if needed > input.size() {
            return Err(HeaderProblem::Truncated { what: "its tensor data", needed, size: input.size() });
        }
        next_offset = tensor.offset;
    }
    Ok(tensors)
}

fn read_entry(input: &mut HeaderReader<impl Read + Seek>) -> Result<TensorInfo> {
    let name = input.short_string(MAX_NAME_BYTES)?;
    let name =
        name.ok_or_else(|| HeaderProblem::Damaged(format!("a tensor's name is over {MAX_NAME_BYTES} bytes long")))?;
    let rank = at_most(4, "a tensor's number of dimensions", input.u32()?.into())?;
    let dimensions = (0..rank).map(|_| input.u64()).collect::<Result<Vec<_>, _>>()?;
    let shape = TensorShape::new(&dimensions)
        .ok_or_else(|| HeaderProblem::Damaged(format!("{name:?} has over 2^40 elements")))?;
    Ok(TensorInfo { name, shape, kind: TensorType(input.u32()?), offset: input.u64()?, bytes: 0 })
}

/// Folds tensors that differ only in their layer, in order of name.
pub fn group(tensors: &[TensorInfo]) -> Result<Vec<TensorGroup>> {
    let mut names = BTreeSet::new();
    let mut groups: BTreeMap<_, Vec<u16>> = BTreeMap::new();
    for tensor in tensors {
        if !names.insert(&tensor.name) {
            return Err(HeaderProblem::Damaged(format!("it lists the tensor {:?} twice", tensor.name)));
        }
        let (name, layer) = without_layer(&tensor.name).unzip();
        let name = name.unwrap_or_else(|| tensor.name.clone());
        groups.entry((layer.is_some(), name, tensor.kind, tensor.shape, tensor.bytes)).or_default().extend(layer);
    }
    let group = |((_, name, kind, shape, bytes), layers)| TensorGroup {
        name,
        kind,
        shape,
        bytes,
        layers: Layers::from_iter(layers),
    };
    Ok(groups.into_iter().map(group).collect())
}

/// `v.blk.7.ln1.bias` gives `v.blk.{}.ln1.bias` and 7.
fn without_layer(name: &str) -> Option<(String, u16)> {
    let (prefix, rest) = name.split_once("blk.")?;
    let (digits, role) = rest.split_once('.')?;
    let layer: u16 = digits.parse().ok()?;
    let is_reversible = layer <= MAX_LAYER && digits == layer.to_string() && !prefix.contains(LAYER_MARK);
    is_reversible.then(|| (format!("{prefix}blk.{LAYER_MARK}.{role}"), layer))
}
