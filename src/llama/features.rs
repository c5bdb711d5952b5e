//! What was compiled into a build, which its `--help` does not show.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::FlashAttnPairs;

/// Part of the lock, so a stored format. What could not be read is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Features {
    /// For each architecture that it was asked about, whether it can load it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub architectures: BTreeMap<String, bool>,
    /// The compute capabilities that it has code for, such as 86.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cuda_architectures: Vec<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flash_attn_pairs: Option<FlashAttnPairs>,
}

/// Whether a build has code for a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CardCode {
    Present,
    /// It has only code for earlier generations, which the driver can translate if it was kept as PTX.
    OnlyEarlier,
    Absent,
}

impl Features {
    /// A model with nothing but its architecture. A build says what it is, and then fails on it in one of two ways.
    pub fn trial_model(architecture: &str) -> Vec<u8> {
        const TEXT_TYPE: u32 = 8;
        let text = |text: &str| [&(text.len() as u64).to_le_bytes()[..], text.as_bytes()].concat();
        let counts = [&3_u32.to_le_bytes()[..], &0_u64.to_le_bytes(), &1_u64.to_le_bytes()].concat();
        let entry = [text("general.architecture"), TEXT_TYPE.to_le_bytes().into(), text(architecture)].concat();
        let mut bytes = [b"GGUF", &counts[..], &entry].concat();
        bytes.resize(bytes.len().next_multiple_of(32), 0);
        bytes
    }

    /// The log of a trial, which is run again if it has no failure in it. llama-server logs from a thread that it does
    /// not wait for, so on a busy machine it can end before its last words are out.
    pub fn trial_log<E>(mut run: impl FnMut() -> Result<String, E>) -> Result<String, E> {
        const REPEATS: usize = 4;
        (0..REPEATS).try_fold(run()?, |log, _| if log.contains("error") { Ok(log) } else { run() })
    }

    /// Whether the build that logged this knows its trial model's architecture. `None` if it did not get so far.
    pub fn knows_trial_model(log: &str) -> Option<bool> {
        let is_foreign =
            ["unknown model architecture", "unsupported model architecture"].iter().any(|it| log.contains(it));
        (is_foreign || log.contains("key not found in model")).then_some(!is_foreign)
    }

    pub fn is_empty(&self) -> bool {
        *self == Features::default()
    }

    /// Reads the line `system_info: ... | CUDA : ARCHS = 860,890 | FA_QUANTS = all | CPU : ...` of a server's log.
    pub fn of_system_info(log: &str) -> Features {
        let line = log.lines().find(|line| line.contains("system_info:")).unwrap_or_default();
        let (mut backend, mut values) = ("", BTreeMap::new());
        for part in line.split('|') {
            let (heading, entry) = part.rsplit_once(" : ").unwrap_or((backend, part));
            backend = heading.trim();
            if let Some((name, value)) = entry.split_once('=').filter(|_| ["CUDA", "ROCm"].contains(&backend)) {
                values.insert(name.trim(), value.trim());
            }
        }
        let pairs = match values.get("FA_QUANTS") {
            Some(&"all") => FlashAttnPairs::All,
            Some(list) => FlashAttnPairs::Only(list.split(',').map(|pair| pair.trim().into()).collect()),
            None if values.contains_key("FA_ALL_QUANTS") => FlashAttnPairs::All,
            None => FlashAttnPairs::Stock,
        };
        let listed = values.get("ARCHS").into_iter().flat_map(|list| list.split(','));
        Features {
            cuda_architectures: listed.filter_map(|number| Some(number.trim().parse::<u32>().ok()? / 10)).collect(),
            flash_attn_pairs: (!values.is_empty()).then_some(pairs),
            ..Features::default()
        }
    }

    /// Machine code runs on later cards of its own generation. `None` if the build's are not known.
    pub fn code_for(&self, capability: u32) -> Option<CardCode> {
        let nearest = self.cuda_architectures.iter().filter(|&&built| built <= capability).max();
        (!self.cuda_architectures.is_empty()).then(|| match nearest {
            Some(built) if built / 10 == capability / 10 => CardCode::Present,
            Some(_) => CardCode::OnlyEarlier,
            None => CardCode::Absent,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cuda: &str) -> Features {
        Features::of_system_info(&format!(
            "0.00 I system_info: n_threads = 8 / 16 | {cuda}CPU : AVX2 = 1 | ARCHS = 1 | "
        ))
    }

    #[test]
    fn a_trial_that_lost_its_last_words_is_run_again_but_not_for_ever() {
        let failure = "error loading model: key not found in model";
        let mut logs = ["", "loading model", failure, "one too many"].into_iter();
        assert_eq!(Features::trial_log(|| logs.next().map(String::from).ok_or(())), Ok(failure.into()));
        assert_eq!(Features::trial_log(|| Ok::<_, ()>(String::new())), Ok(String::new()));
    }

    #[test]
    fn pairs_are_read_from_builds_of_every_age() {
        let covers = |cuda, k, v| read(cuda).flash_attn_pairs.map(|pairs| pairs.covers(k, v));
        assert_eq!(covers("CUDA : ARCHS = 900 | FA_QUANTS = f16-q8_0,q8_0-q8_0 | ", "f16", "q8_0"), Some(true));
        assert_eq!(covers("CUDA : ARCHS = 900 | FA_QUANTS = f16-q8_0,q8_0-q8_0 | ", "q4_0", "q4_0"), Some(false));
        assert_eq!(covers("CUDA : ARCHS = 900 | FA_QUANTS = q8_0-q8_0 | ", "f16", "f16"), Some(true));
        assert_eq!(covers("ROCm : NO_VMM = 1 | FA_ALL_QUANTS = 1 | ", "q5_1", "q4_0"), Some(true));
        assert_eq!(covers("CUDA : ARCHS = 860 | ", "q8_0", "q4_0"), Some(false));
        assert_eq!(read(""), Features::default());
    }

    #[test]
    fn a_card_needs_code_of_its_generation_or_an_earlier_one() {
        let features = read("CUDA : ARCHS = 750,860 | USE_GRAPHS = 1 | ");
        let found = [61, 75, 80, 89, 120].map(|capability| features.code_for(capability).unwrap());
        use CardCode::*;
        assert_eq!(found, [Absent, Present, OnlyEarlier, Present, OnlyEarlier]);
        assert_eq!(Features::default().code_for(86), None);
    }
}
