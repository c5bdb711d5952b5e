//! Forks whose command line is not llama.cpp's, as data: what their `--help` leaves out, and their words for ours.

use serde::{Deserialize, Serialize};

use super::ReleaseTrait::{self, *};
use super::{Key, SpecType};

/// Part of the lock, so a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Ik,
}

pub struct DialectRules {
    pub name: &'static str,
    /// A flag that only it has.
    marker: &'static str,
    /// Flags that its `--help` omits or misdescribes: their spellings with the long one first, and their words.
    /// Each takes one value.
    pub valued_flags: &'static [(&'static str, &'static [&'static str])],
    /// Flags whose `--help` does not show that they take a value.
    pub hintless_flags: &'static str,
    /// Spellings that it knows only to refuse them.
    pub removed_flags: &'static str,
    /// Switches that take a word: the one for off, and the one for on.
    pub worded_switches: &'static [(Key, [&'static str; 2])],
    /// Each way to draft is one `--spec-type NAME:OPTION=VALUE,...`.
    pub stages: &'static [(SpecType, &'static str)],
    pub stage_options: &'static [(Key, &'static str)],
    /// How it differs from a build of llama.cpp with the same flags.
    pub traits: &'static [ReleaseTrait],
    pub lacks: &'static [ReleaseTrait],
}

/// From `gpt_params_find_arg` in its `common/common.cpp`, at 8337e4cd3.
static IK: DialectRules = DialectRules {
    name: "ik_llama.cpp",
    marker: "--run-time-repack",
    valued_flags: &[
        ("--alias -a", &[]),
        ("--logit-bias -l", &[]),
        ("--predict -n --n-predict", &[]),
        ("--reasoning -rea", &["on", "off", "auto"]),
        // A CPU build takes these without listing them.
        ("--gpu-layers -ngl --n-gpu-layers", &[]),
        ("--gpu-layers-draft -ngld --n-gpu-layers-draft", &[]),
        ("--device -dev", &[]),
        ("--split-mode -sm", &["none", "layer", "attn", "graph"]),
    ],
    hintless_flags: "--adaptive-decay --adaptive-target --allowlist-keyword --allowlist-keyword-delay --allowlist-pieces \
        --allowlist-unicode-rule --attention-max-batch --banned-n --banned-string-file --cuda-params --draft-params \
        --dsa-top-k --embd-normalize --embd-output-format --embd-separator --expiring-logit-bias-file \
        --graph-attn-precision --graph-reduce-type --max-extra-alloc --minilog --mla-use --reasoning-budget-message \
        --smart-expert-reduction",
    removed_flags: "--draft --draft-max --draft-n --draft-min --draft-n-min --draft-p-min -mtp --multi-token-prediction \
        --spec-stage --spec-ngram-size-n --spec-ngram-size-m --spec-ngram-min-hits",
    worded_switches: &[(Key::ContextShift, ["off", "on"]), (Key::Ui, ["none", "auto"])],
    stages: &[
        (SpecType::None, "none"),
        (SpecType::Simple, "draft"),
        (SpecType::Eagle3, "eagle3"),
        (SpecType::Mtp, "mtp"),
        (SpecType::Dflash, "dflash"),
        (SpecType::Dspark, "dspark"),
        (SpecType::NgramSimple, "ngram-simple"),
        (SpecType::NgramMapK, "ngram-map-k"),
        (SpecType::NgramMapK4v, "ngram-map-k4v"),
        (SpecType::NgramMod, "ngram-mod"),
        (SpecType::NgramCache, "ngram-cache"),
    ],
    stage_options: &[(Key::DraftNMax, "n_max"), (Key::DraftNMin, "n_min"), (Key::DraftPMin, "p_min")],
    traits: &[SplitsByBytes, KeepsWholeWindows, NeverPipelines, OffloadsBusyExperts, FusesGateAndUp, MakesNarrowMasks],
    lacks: &[OffloadsOutputFirst],
};

impl Dialect {
    pub fn of_help(help: &str) -> Option<Dialect> {
        let lists = |marker: &str| help.lines().any(|line| line.starts_with("  -") && line.contains(marker));
        [Dialect::Ik].into_iter().find(|dialect| lists(dialect.rules().marker))
    }

    pub fn rules(self) -> &'static DialectRules {
        match self {
            Dialect::Ik => &IK,
        }
    }
}

impl DialectRules {
    pub fn words_of_switch(&self, key: Key) -> Option<[&'static str; 2]> {
        self.worded_switches.iter().find(|(switch, _)| *switch == key).map(|(_, words)| *words)
    }

    pub fn stage_name(&self, kind: SpecType) -> Option<&'static str> {
        self.stages.iter().find(|(known, _)| *known == kind).map(|(_, name)| *name)
    }

    /// The way to draft that a value of `--spec-type` starts with.
    pub fn stage_in(&self, value: &str) -> Option<SpecType> {
        let name = value.split(':').next()?.replace('_', "-");
        self.stages.iter().find(|(_, known)| *known == name).map(|(kind, _)| *kind)
    }
}
