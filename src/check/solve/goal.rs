//! The keys that can be solved, and the range that each may take.

use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::config::edit::{CTX_PER_SLOT, Edit};
use crate::llama::{Key, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knob {
    CtxSize,
    CtxPerSlot,
    Parallel,
    NGpuLayers,
    NCpuMoe,
    UbatchSize,
    TensorSplit,
}

impl Knob {
    const ALL: [Knob; 7] = {
        use Knob::*;
        [CtxSize, CtxPerSlot, Parallel, NGpuLayers, NCpuMoe, UbatchSize, TensorSplit]
    };

    /// The setting that it decides.
    pub fn setting(self) -> Key {
        match self {
            Knob::CtxSize | Knob::CtxPerSlot => Key::CtxSize,
            Knob::Parallel => Key::Parallel,
            Knob::NGpuLayers => Key::NGpuLayers,
            Knob::NCpuMoe => Key::NCpuMoe,
            Knob::UbatchSize => Key::UbatchSize,
            Knob::TensorSplit => Key::TensorSplit,
        }
    }

    pub fn name(self) -> &'static str {
        if self == Knob::CtxPerSlot { CTX_PER_SLOT } else { self.setting().name() }
    }

    /// Whether memory, less the gaps in compute buffers, never falls as the key gets better.
    pub(super) fn is_steady(self) -> bool {
        matches!(self, Knob::CtxSize | Knob::CtxPerSlot | Knob::UbatchSize)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    pub knob: Knob,
    /// The values that are acceptable.
    pub range: RangeInclusive<u64>,
}

impl From<Knob> for Goal {
    fn from(knob: Knob) -> Goal {
        Goal { knob, range: 0..=u64::MAX }
    }
}

/// `KEY`, or `KEY=LEAST..MOST` with either end left open.
impl FromStr for Goal {
    type Err = String;

    fn from_str(text: &str) -> Result<Goal, String> {
        let (written, range) = text.split_once('=').map_or((text, None), |(key, range)| (key, Some(range)));
        let names = Knob::ALL.map(Knob::name).join(", ");
        let key = Edit::key_named(written.trim()).map_err(|cause| format!("{cause} (these can be solved: {names})"))?;
        let knob = Knob::ALL.into_iter().find(|knob| knob.name() == key);
        let knob = knob.ok_or_else(|| {
            format!("`{key}` cannot be solved; compare its values with `--grid`, or choose from {names}")
        })?;
        let Some(range) = range else { return Ok(knob.into()) };
        if knob == Knob::TensorSplit {
            return Err("`tensor_split` takes no range".into());
        }
        let (least, most) = range.split_once("..").ok_or_else(|| {
            format!("write a range, as in `{key}={range}..` or `{key}=..{range}`; `--set {text}` fixes the value")
        })?;
        let end = |word: &str, open: u64| match word.trim() {
            "" => Ok(open),
            word => Kind::Tokens(0)
                .parse(word)
                .map(|value| value.as_int().unwrap_or(0) as u64)
                .map_err(|_| format!("`{word}` is not a count, such as 8 or 32k")),
        };
        let range = end(least, 0)?..=end(most, u64::MAX)?;
        if range.is_empty() {
            Err(format!("write the lesser end first: `{key}={most}..{least}`"))
        } else {
            Ok(Goal { knob, range })
        }
    }
}
