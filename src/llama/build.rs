//! What one build of llama-server accepts. It is told from `--help`, because build numbers cannot be trusted.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::dialect::DialectRules;
use super::{Dialect, Features, Key, Value};

/// Part of the lock, so a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize, derive_more::PartialEq)]
pub struct Build {
    /// By the first long spelling.
    flags: BTreeMap<String, Flag>,
    /// Spellings that `--help` still lists, but that stop the server.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    removed: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dialect: Option<Dialect>,
    /// They do not tell one build from another: a lock of release 0.1 has none, and is not out of date for that.
    #[serde(default, skip_serializing_if = "Features::is_empty")]
    #[partial_eq(skip)]
    pub features: Features,
    #[serde(skip)]
    #[partial_eq(skip)]
    by_spelling: OnceLock<HashMap<String, String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    /// Its other spellings, negative ones included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    /// How many arguments follow it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub values: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub env: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
    /// The words that it takes, where `--help` lists them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub words: Vec<String>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Build {
    pub(super) fn new(flags: BTreeMap<String, Flag>, removed: Vec<String>, dialect: Option<Dialect>) -> Build {
        Build { flags, removed, dialect, ..Build::default() }
    }

    /// `None` for one that speaks as llama.cpp does.
    pub fn dialect(&self) -> Option<&'static DialectRules> {
        self.dialect.map(Dialect::rules)
    }

    pub fn flags(&self) -> impl Iterator<Item = (&str, &Flag)> {
        self.flags.iter().map(|(name, flag)| (name.as_str(), flag))
    }

    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        self.flags().flat_map(|(name, flag)| std::iter::once(name).chain(flag.also.iter().map(String::as_str)))
    }

    pub fn flag(&self, spelling: &str) -> Option<&Flag> {
        let index = self.by_spelling.get_or_init(|| {
            self.flags().flat_map(|(name, flag)| flag.also.iter().map(|other| (other.clone(), name.into()))).collect()
        });
        self.flags.get(index.get(spelling).map_or(spelling, String::as_str))
    }

    pub fn has(&self, spelling: &str) -> bool {
        self.flag(spelling).is_some()
    }

    pub fn has_removed(&self, spelling: &str) -> bool {
        self.removed.iter().any(|removed| removed == spelling)
    }

    /// The flag behind a setting, under whichever spelling this build has.
    pub fn flag_for(&self, key: Key) -> Option<&Flag> {
        key.setting().flags().chain(key.setting().negative_flags()).find_map(|spelling| self.flag(spelling))
    }

    pub fn supports(&self, key: Key) -> bool {
        self.flag_for(key).is_some()
    }

    /// The words that this build lists for a setting; empty when it lists none.
    pub fn words(&self, key: Key) -> &[String] {
        self.flag_for(key).map_or(&[], |flag| &flag.words)
    }

    /// This build's own default for a number, where that is a value and not a mark for "automatic".
    pub fn default_of(&self, key: Key) -> Option<Value> {
        key.setting().kind.parse(self.flag_for(key)?.default.as_deref()?).ok()
    }
}
