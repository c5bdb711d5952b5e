//! `--load-mode`, and the three switches that older builds have in its place.

use super::{Key, Settings, Value};

/// The switches that say `mode` to an older build.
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
