//! The keys that can be solved, and the range that each may take.

use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::config::{CTX_PER_SLOT, Edit};
use crate::llama::{Key, Kind, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SolvedKey {
    CtxSize,
    CtxPerSlot,
    Parallel,
    NGpuLayers,
    NCpuMoe,
    UbatchSize,
    TensorSplit,
}

impl SolvedKey {
    const ALL: [SolvedKey; 7] = {
        use SolvedKey::*;
        [CtxSize, CtxPerSlot, Parallel, NGpuLayers, NCpuMoe, UbatchSize, TensorSplit]
    };

    /// The setting that it decides.
    pub fn setting(self) -> Key {
        match self {
            SolvedKey::CtxSize | SolvedKey::CtxPerSlot => Key::CtxSize,
            SolvedKey::Parallel => Key::Parallel,
            SolvedKey::NGpuLayers => Key::NGpuLayers,
            SolvedKey::NCpuMoe => Key::NCpuMoe,
            SolvedKey::UbatchSize => Key::UbatchSize,
            SolvedKey::TensorSplit => Key::TensorSplit,
        }
    }

    pub fn name(self) -> &'static str {
        if self == SolvedKey::CtxPerSlot { CTX_PER_SLOT } else { self.setting().name() }
    }

    /// Whether memory, less the gaps in compute buffers, never falls as the key gets better.
    pub(super) fn is_steady(self) -> bool {
        matches!(self, SolvedKey::CtxSize | SolvedKey::CtxPerSlot | SolvedKey::UbatchSize)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    pub key: SolvedKey,
    /// The values that are acceptable.
    pub range: RangeInclusive<u64>,
}

impl From<SolvedKey> for Goal {
    fn from(key: SolvedKey) -> Goal {
        Goal { key, range: 0..=u64::MAX }
    }
}

/// `KEY`, or `KEY=LEAST..MOST` with either end left open.
impl FromStr for Goal {
    type Err = String;

    fn from_str(text: &str) -> Result<Goal, String> {
        let (written, range) = text.split_once('=').map_or((text, None), |(key, range)| (key, Some(range)));
        let names = SolvedKey::ALL.map(SolvedKey::name).join(", ");
        let name =
            Edit::key_named(written.trim()).map_err(|cause| format!("{cause} (these can be solved: {names})"))?;
        let key = SolvedKey::ALL.into_iter().find(|key| key.name() == name);
        let key = key.ok_or_else(|| {
            format!("`{name}` cannot be solved; compare its values with `--grid`, or choose from {names}")
        })?;
        let Some(range) = range else { return Ok(key.into()) };
        if key == SolvedKey::TensorSplit {
            return Err("`tensor_split` takes no range".into());
        }
        let (least, most) = range.split_once("..").ok_or_else(|| {
            format!("write a range, as in `{name}={range}..` or `{name}=..{range}`; `--set {text}` fixes the value")
        })?;
        let end = |word: &str, open: u64| match word.trim() {
            "" => Ok(open),
            word if let Ok(Value::Int(count)) = Kind::Tokens(0).parse(word) => Ok(count as u64),
            word => Err(format!("`{word}` is not a count, such as 8 or 32k")),
        };
        let range = end(least, 0)?..=end(most, u64::MAX)?;
        if range.is_empty() {
            return Err(format!("write the lesser end first: `{name}={most}..{least}`"));
        }
        Ok(Goal { key, range })
    }
}
