//! One model's flags as the keys of a section. A section has no quotes, no escapes, and one value for each flag.

use super::router::OWN_KEYS;
use crate::config::Server;
use crate::llama::{Key, Kind, Meaning};
use crate::render::export::{ExportedCommand, ExportedVariable, Remarks};

#[derive(Default)]
pub struct Section(Vec<Entry>);

struct Entry {
    /// A flag without its dashes, or the flag's variable.
    name: String,
    key: Option<Key>,
    value: String,
}

/// Whether a value reads back as itself: `#` and `;` start a comment anywhere, and the ends are trimmed.
pub fn can_hold(value: &str) -> bool {
    !value.contains(['#', ';', '\n', '\r']) && value.trim_matches([' ', '\t']) == value
}

impl Section {
    /// `None` if the server would not be the same model without what cannot be written.
    pub fn of(server: &Server, invocation: &ExportedCommand, remarks: &mut Remarks) -> Option<Section> {
        let mut section = Section::default();
        // llama-server reads variables before flags.
        for (name, meaning) in &server.resolved.variables {
            let key = match meaning {
                Meaning::Set(key, _) if key.adds_up() => Some(*key),
                Meaning::Other => None,
                _ => continue,
            };
            if let Some((_, ExportedVariable::Text(value))) =
                invocation.variables.iter().find(|(known, _)| known == name)
            {
                section.merge(Entry { name: name.clone(), key, value: value.clone() }, server, remarks);
            }
        }
        let is_routers = |key: Key| key == Key::Alias || OWN_KEYS.contains(&key);
        for flag in invocation.flags.iter().filter(|flag| !flag.key.is_some_and(is_routers)) {
            let (name, key) = (flag.spelling.trim_start_matches('-').to_owned(), flag.key);
            match flag.values.as_slice() {
                _ if flag.is_secret => remarks.loss(server, format!("`{}` is left out, as a secret", flag.name())),
                [] => section.merge(Entry { name, key, value: "true".into() }, server, remarks),
                [value] => section.merge(Entry { name, key, value: escaped(key, value) }, server, remarks),
                _ => remarks.loss(server, format!("`{}` is left out, since a preset takes one value", flag.name())),
            }
        }
        warn_of_order(server, remarks);
        section.without_unwritable(server, remarks)
    }

    pub fn push(&mut self, name: &str, value: impl Into<String>) {
        self.0.push(Entry { name: name.into(), key: None, value: value.into() });
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|entry| (entry.name.as_str(), entry.value.as_str()))
    }

    /// As a later flag acts on an earlier one.
    fn merge(&mut self, entry: Entry, server: &Server, remarks: &mut Remarks) {
        let is_same = |old: &&mut Entry| old.key == entry.key && (old.key.is_some() || old.name == entry.name);
        match self.0.iter_mut().find(is_same) {
            None => self.0.push(entry),
            Some(old) if entry.key.is_some_and(Key::adds_up) => old.value += &format!(",{}", entry.value),
            Some(old) => {
                if entry.key.is_none() && old.value != entry.value {
                    remarks.loss(server, format!("only the last `{}` is kept, since a key is read once", entry.name));
                }
                *old = entry;
            }
        }
    }

    fn without_unwritable(self, server: &Server, remarks: &mut Remarks) -> Option<Section> {
        const CAUSE: &str = "a preset cannot hold `#`, `;`, a line break, or a space at either end";
        let (kept, lost): (Vec<_>, Vec<_>) = self.0.into_iter().partition(|entry| can_hold(&entry.value));
        if let Some(key) = lost.iter().filter_map(|entry| entry.key).find(|key| key.names_file()) {
            remarks.loss(server, format!("left out for the path of its `{}`: {CAUSE}; rename the file", key.name()));
            return None;
        }
        for Entry { name, key, .. } in &lost {
            let cure = match key {
                Some(Key::ChatTemplate) => "; use `chat_template_file`",
                Some(Key::Grammar) => "; use `grammar_file`",
                Some(Key::Samplers) => "; use `--sampler-seq` in `extra_args`",
                _ => "",
            };
            let name = key.map_or(name.as_str(), |key| key.name());
            remarks.loss(server, format!("`{name}` is left out, since {CAUSE}{cure}"));
        }
        Some(Section(kept))
    }
}

/// JSON has escapes of its own, and on one line it has `#` and `;` only inside strings.
fn escaped(key: Option<Key>, value: &str) -> String {
    let is_json = key.is_some_and(|key| key.setting().kind == Kind::Json);
    match serde_json::from_str::<serde_json::Value>(value) {
        Ok(json) if is_json => json.to_string().replace('#', "\\u0023").replace(';', "\\u003b"),
        _ => value.into(),
    }
}

/// A router passes flags in the order of their names, and the first rule that matches a tensor places it.
fn warn_of_order(server: &Server, remarks: &mut Remarks) {
    let settings = server.settings();
    let offloads = settings.is_on(Key::CpuMoe)
        || [Key::NCpuMoe, Key::NCpuFfn].into_iter().any(|key| settings.int(key).is_some_and(|layers| layers > 0));
    if offloads && settings.texts(Key::OverrideTensor).any(|rule| !rule.ends_with("=CPU")) {
        let effect = "so a weight that both match goes to RAM";
        remarks.loss(server, format!("a router applies `override_tensor` after the keys that offload, {effect}"));
    }
}
