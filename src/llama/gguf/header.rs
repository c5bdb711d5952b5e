//! The layout of one file's header, as `docs/gguf.md` in ggml specifies it.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use twox_hash::XxHash3_128;

use super::tensor::TensorInfo;
use super::vocabulary::Vocabulary;
use super::{HeaderProblem, HeaderReader, Metadata, Result, at_most, tensor};

const MAX_KEYS: u64 = 4096;
/// Longer texts, such as chat templates, are skipped.
const MAX_TEXT_BYTES: usize = 256;
/// A list with one entry per layer is kept (`LLAMA_MAX_LAYERS`). Longer ones belong to the tokenizer.
const MAX_LIST_LENGTH: u64 = 512;
const DEFAULT_ALIGNMENT: u64 = 32;

const STRING: u32 = 8;
const ARRAY: u32 = 9;

pub struct Header {
    pub size: u64,
    pub hash: XxHash3_128,
    pub metadata: BTreeMap<String, Metadata>,
    pub vocabulary: Option<Vocabulary>,
    pub tensors: Vec<TensorInfo>,
}

impl Header {
    pub fn read(file: impl Read + Seek) -> Result<Self> {
        let mut input = HeaderReader::new(file)?;
        check_format(&mut input)?;
        let tensor_count = at_most(tensor::MAX_TENSORS, "the number of tensors", input.u64()?)?;
        let key_count = at_most(MAX_KEYS, "the number of metadata keys", input.u64()?)?;

        let mut metadata = BTreeMap::new();
        let mut vocabulary = None;
        for _ in 0..key_count {
            let key = input.short_string(MAX_TEXT_BYTES)?;
            let kind = input.u32()?;
            if key.as_deref() == Some("tokenizer.ggml.tokens") && kind == ARRAY {
                if input.u32()? != STRING {
                    return Err(HeaderProblem::Damaged("its tokens are not strings".into()));
                }
                vocabulary = Some(Vocabulary::read_tokens(&mut input)?);
            } else if let (Some(key), Some(value)) = (key, read_value(&mut input, kind)?) {
                metadata.insert(key, value);
            }
        }
        let tensors = tensor::read_table(&mut input, tensor_count, alignment(&metadata)?)?;
        Ok(Self { size: input.size(), hash: input.hash().clone(), metadata, vocabulary, tensors })
    }

    /// Whether it holds a model's per-layer embeddings, and nothing else of it.
    pub fn is_table_alone(&self) -> bool {
        matches!(&self.tensors[..], [only] if only.name == "per_layer_token_embd.weight")
            && !self.metadata.contains_key("general.architecture")
    }

    pub fn integer(&self, key: &str) -> Option<i64> {
        self.metadata.get(key)?.integer()
    }

    /// Adds a later shard. Only the first one's metadata counts.
    pub fn extend(&mut self, shard: Self) {
        self.size = self.size.saturating_add(shard.size);
        self.hash.write(&shard.hash.finish_128().to_be_bytes());
        self.tensors.extend(shard.tensors);
    }
}

fn check_format(input: &mut HeaderReader<impl Read + Seek>) -> Result<()> {
    let start = input.peek(input.size().min(32) as usize)?;
    if !start.starts_with(b"GGUF") {
        return Err(what_it_is_instead(start));
    }
    input.skip(4)?;
    match input.u32()? {
        2 | 3 => Ok(()),
        version if matches!(version.swap_bytes(), 1..=3) => Err(HeaderProblem::BigEndian),
        version => Err(HeaderProblem::Version(version)),
    }
}

fn what_it_is_instead(start: &[u8]) -> HeaderProblem {
    const CONVERT: &str = "convert the model with llama.cpp's convert_hf_to_gguf.py";
    let other = |looks_like, cure| HeaderProblem::OtherFormat { looks_like, cure };
    match start {
        [] => HeaderProblem::Empty,
        _ if start.starts_with(b"version https://git-lfs") => HeaderProblem::LfsPointer,
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => other("a safetensors file", CONVERT),
        [b'P', b'K', 3, 4, ..] => other("a zip archive or a PyTorch checkpoint", CONVERT),
        [b'l' | b'f', b'm', b'g', b'g', ..] | [b't', b'j', b'g', b'g', ..] => other("an old GGML file", CONVERT),
        [b'<', ..] => other("a web page", "download the file itself, not the page that describes it"),
        _ => HeaderProblem::NotGguf { start: start[..start.len().min(8)].escape_ascii().to_string() },
    }
}

fn alignment(metadata: &BTreeMap<String, Metadata>) -> Result<u64> {
    let Some(value) = metadata.get("general.alignment") else { return Ok(DEFAULT_ALIGNMENT) };
    let alignment = value.integer().and_then(|number| u32::try_from(number).ok()).filter(|n| n.is_power_of_two());
    alignment.map(u64::from).ok_or_else(|| HeaderProblem::Damaged("general.alignment is not a power of two".into()))
}

/// Reads a value, or skips one that is too long to keep.
fn read_value(input: &mut HeaderReader<impl Read + Seek>, kind: u32) -> Result<Option<Metadata>> {
    match kind {
        STRING => Ok(input.short_string(MAX_TEXT_BYTES)?.map(Metadata::Text)),
        ARRAY => read_list(input),
        _ => read_number(input, kind),
    }
}

fn read_list(input: &mut HeaderReader<impl Read + Seek>) -> Result<Option<Metadata>> {
    let (kind, length) = (input.u32()?, input.u64()?);
    if kind == STRING {
        input.skip_strings(length)?;
        return Ok(None);
    }
    if length > MAX_LIST_LENGTH {
        input.skip(length.saturating_mul(number_bytes(kind)?))?;
        return Ok(None);
    }
    let items = (0..length).map(|_| read_number(input, kind)).collect::<Result<Vec<_>, _>>()?;
    Ok(items.into_iter().map(|item| item?.integer()).collect::<Option<_>>().map(Metadata::List))
}

fn number_bytes(kind: u32) -> Result<u64> {
    match kind {
        0 | 1 | 7 => Ok(1),
        2 | 3 => Ok(2),
        4..=6 => Ok(4),
        10..=12 => Ok(8),
        _ => Err(unknown_kind(kind)),
    }
}

/// Gives `None` for a number that JSON could not hold.
fn read_number(input: &mut HeaderReader<impl Read + Seek>, kind: u32) -> Result<Option<Metadata>> {
    let integer = |number| Some(Metadata::Integer(number));
    let real = |number: f32| number.is_finite().then_some(Metadata::Real(number));
    Ok(match kind {
        0 => integer(u8::from_le_bytes(input.array()?).into()),
        1 => integer(i8::from_le_bytes(input.array()?).into()),
        2 => integer(u16::from_le_bytes(input.array()?).into()),
        3 => integer(i16::from_le_bytes(input.array()?).into()),
        4 => integer(input.u32()?.into()),
        5 => integer(i32::from_le_bytes(input.array()?).into()),
        6 => real(f32::from_le_bytes(input.array()?)),
        7 => Some(Metadata::Flag(input.array()? != [0])),
        10 => i64::try_from(input.u64()?).ok().and_then(integer),
        11 => integer(i64::from_le_bytes(input.array()?)),
        12 => real(f64::from_le_bytes(input.array()?) as f32),
        _ => return Err(unknown_kind(kind)),
    })
}

fn unknown_kind(kind: u32) -> HeaderProblem {
    HeaderProblem::Damaged(format!("a metadata value has type {kind}, which is not allowed there"))
}
