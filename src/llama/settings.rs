//! A server's settings: typed values by key.

use std::collections::BTreeMap;

use super::{FileRole, FlashAttn, Key, SpecType, SplitMode, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(BTreeMap<Key, Value>);

impl Settings {
    pub fn set(&mut self, key: Key, value: Value) {
        self.0.insert(key, value);
    }

    pub fn set_default(&mut self, key: Key, value: Value) {
        self.0.entry(key).or_insert(value);
    }

    /// Sets a value as a later flag does: it replaces an earlier one, except in the lists that add up.
    pub fn apply(&mut self, key: Key, value: Value) {
        let merged = match self.0.remove(&key) {
            Some(earlier) if key.adds_up() => Value::List([earlier.items(), value.items()].concat()),
            _ => value,
        };
        self.set(key, merged);
    }

    pub fn remove(&mut self, key: Key) -> Option<Value> {
        self.0.remove(&key)
    }

    pub fn get(&self, key: Key) -> Option<&Value> {
        self.0.get(&key)
    }

    pub fn has(&self, key: Key) -> bool {
        self.0.contains_key(&key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &Value)> {
        self.0.iter().map(|(key, value)| (*key, value))
    }

    pub fn switch(&self, key: Key) -> Option<bool> {
        self.get(key)?.as_bool()
    }

    pub fn is_off(&self, key: Key) -> bool {
        self.switch(key) == Some(false)
    }

    pub fn is_on(&self, key: Key) -> bool {
        self.switch(key) == Some(true)
    }

    /// A whole number. For a layer count, `all` gives `None`.
    pub fn int(&self, key: Key) -> Option<i64> {
        self.get(key)?.as_int()
    }

    pub fn float(&self, key: Key) -> Option<f64> {
        self.get(key)?.as_float()
    }

    pub fn text(&self, key: Key) -> Option<&str> {
        self.get(key)?.as_text()
    }

    pub fn items(&self, key: Key) -> &[Value] {
        self.get(key).map_or(&[], Value::items)
    }

    pub fn texts(&self, key: Key) -> impl Iterator<Item = &str> {
        self.items(key).iter().filter_map(Value::as_text)
    }

    pub fn flash_attn(&self) -> FlashAttn {
        self.text(Key::FlashAttn).and_then(FlashAttn::named).unwrap_or(FlashAttn::Auto)
    }

    pub fn split_mode(&self) -> SplitMode {
        self.text(Key::SplitMode).and_then(SplitMode::named).unwrap_or(SplitMode::Layer)
    }

    /// Without `none`.
    pub fn spec_types(&self) -> impl Iterator<Item = SpecType> {
        self.texts(Key::SpecType).filter_map(SpecType::named).filter(|&kind| kind != SpecType::None)
    }

    pub fn drafts_with(&self, kind: SpecType) -> bool {
        self.spec_types().any(|named| named == kind)
    }

    pub fn raises_priority(&self) -> bool {
        self.int(Key::Prio).is_some_and(|priority| priority > 0)
    }

    pub fn serves_embeddings(&self) -> bool {
        self.is_on(Key::Embeddings) || self.is_on(Key::Reranking)
    }

    /// Every path in these settings, without the scale of a scaled adapter.
    pub fn files(&self) -> impl Iterator<Item = (Key, FileRole, &str)> {
        self.iter().filter_map(|(key, _)| Some((key, key.setting().kind.file_role()?))).flat_map(|(key, role)| {
            let unscaled = if role == FileRole::ScaledGguf { FileRole::Gguf } else { role };
            self.texts(key).map(move |text| (key, unscaled, role.split_scale(text).0))
        })
    }
}

impl Key {
    pub fn names_file(self) -> bool {
        self.setting().kind.file_role().is_some()
    }

    /// Whether a second flag or source adds to the first instead of replacing it (`common/arg.cpp`).
    pub fn adds_up(self) -> bool {
        use Key::*;
        matches!(self, OverrideTensor | DraftOverrideTensor | OverrideKv | Shards | Lora | LoraScaled | SpecType)
    }

    /// Whether a slot that was saved under another value could be wrong, or unreadable.
    pub fn shapes_saved_slots(self) -> bool {
        use Key::*;
        let of_weights = [Model, Shards, DraftModel, Mmproj, Lora, LoraScaled, OverrideKv, SpecType];
        let of_cache =
            [CacheTypeK, CacheTypeV, DraftCacheTypeK, DraftCacheTypeV, FlashAttn, SwaFull, KvUnified, Parallel];
        let of_ik = [MlaUse, Dsa, SwaCompress, KCacheHadamard, VCacheHadamard];
        let is_of_positions = ["rope_", "yarn_"].iter().any(|start| self.name().starts_with(start));
        of_weights.contains(&self) || of_cache.contains(&self) || of_ik.contains(&self) || is_of_positions
    }
}

impl FromIterator<(Key, Value)> for Settings {
    fn from_iter<I: IntoIterator<Item = (Key, Value)>>(values: I) -> Self {
        let mut settings = Settings::default();
        values.into_iter().for_each(|(key, value)| settings.apply(key, value));
        settings
    }
}

/// The switches that say `--load-mode MODE` to an older build.
pub fn as_switches(mode: &str) -> &'static [(Key, bool)] {
    match mode {
        "none" => &[(Key::Mmap, false)],
        "mlock" => &[(Key::Mmap, false), (Key::Mlock, true)],
        "mmap+mlock" => &[(Key::Mlock, true)],
        "dio" => &[(Key::DirectIo, true)],
        _ => &[],
    }
}

impl Settings {
    /// Replaces the older switches by the `load_mode` that they add up to, over any mode already set.
    pub fn fold_load_mode(&mut self) {
        let [mmap, mlock, direct] = [Key::Mmap, Key::Mlock, Key::DirectIo].map(|key| self.remove(key)?.as_bool());
        if (mmap, mlock, direct) == (None, None, None) {
            return;
        }
        let earlier = as_switches(self.text(Key::LoadMode).unwrap_or("auto"));
        let or_earlier = |now: Option<bool>, key| now.or(earlier.iter().find(|(k, _)| *k == key).map(|(_, on)| *on));
        let mode = match (or_earlier(direct, Key::DirectIo), or_earlier(mmap, Key::Mmap), or_earlier(mlock, Key::Mlock))
        {
            (Some(true), _, _) => "dio",
            (_, Some(false), Some(true)) => "mlock",
            (_, Some(false), _) => "none",
            (_, _, Some(true)) => "mmap+mlock",
            _ => "mmap",
        };
        self.set(Key::LoadMode, Value::text(mode));
    }
}
