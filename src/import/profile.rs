//! A server as the file of a profile, in the fleet that it goes to.

use std::collections::BTreeSet;

use super::command::Container;
use super::comments::{Comment, Comments};
use super::reading::FoundServer;
use super::{Assumed, Dropped, ImportNote, ImportedServer, InputPlace, Review, Stated, Todo};
use crate::config::{Entry, EnvValue, Manager, Profile, Yaml, YamlFile, check_name, group_and_name};
use crate::llama::{Backend, Build, Key, Role, Value};

/// What a profile has around it.
pub struct Surroundings<'a> {
    /// `host`, `runtime` and `state`, where it needs them.
    pub leading: Vec<Entry>,
    pub backend: Backend,
    pub build: Option<&'a Build>,
    pub systemd: Manager,
    /// What an empty profile would inherit there.
    pub inherited: Option<&'a Profile>,
}

pub struct Written {
    pub document: YamlFile,
    pub notes: Vec<ImportNote>,
    /// The keys that are `TODO`.
    pub todos: Vec<String>,
}

pub fn write(found: &FoundServer, around: Surroundings) -> Written {
    let mut server = found.server.clone();
    let reasons = server.add_hidden_defaults(&found.name, around.build, around.backend);
    let mut writer = Writer {
        comments: &found.comments,
        taken: BTreeSet::new(),
        entries: around.leading.clone(),
        notes: server.notes.clone(),
        todos: Vec::new(),
    };
    let heading = writer.heading(found);
    for (key, stated) in &server.settings {
        let (group, name) = group_and_name(key.name());
        let mut entry = writer.entry(key.name(), name, stated, |value| Yaml::from(value));
        if let Some(((_, reason), value)) =
            reasons.iter().find(|(assumed, _)| assumed == key).zip(stated.value.as_ref().ok())
        {
            writer.notes.push(ImportNote::new(Assumed, &stated.place(), format!("`{name}: {value}`: {reason}")));
            entry = entry.remark(*reason);
        }
        entry.under(group.as_slice()).merge_into(&mut writer.entries);
    }
    if let Some(gpus) = server.gpus.as_ref().filter(|_| around.backend != Backend::Cpu) {
        let entry = writer.entry("gpus", "gpus", gpus, |cards| Yaml::List(cards.iter().map(Yaml::bare).collect()));
        writer.entries.push(entry);
    }
    if around.backend == Backend::Cpu && server.asks_for_cards() {
        let message = "the original asked for cards, but its runtime has `backend: cpu`; correct that in fleet.yaml, and import it again";
        writer.notes.push(ImportNote::new(Review, &server.origin.place, message));
    }
    writer.variables(&server, around.inherited);
    writer.extra_args(&server);
    writer.replaces(&server, around.systemd);
    writer.own_keys(&server, around.systemd);
    around.inherited.into_iter().for_each(|inherited| writer.undo_defaults(&server, inherited));

    let Writer { entries, notes, todos, mut taken, .. } = writer;
    let reviews = notes.iter().filter(|note| note.kind == Review);
    let mut ending = section("To review:", reviews.map(|note| (&note.place, &note.message)));
    let others = found.comments.take(&found.other_comments, &mut taken);
    ending.extend(section("Other comments of the original:", others.iter().map(|other| (&other.place, &other.text))));
    Written { document: YamlFile { heading, entries, ending }, notes, todos }
}

/// Comments for the end of the file: a title and its lines, or nothing if there are none.
fn section<'a>(title: &str, lines: impl Iterator<Item = (&'a InputPlace, &'a String)>) -> Vec<String> {
    let lines = Vec::from_iter(lines.map(|(place, text)| format!("  {}: {text}", place.short())));
    if lines.is_empty() { lines } else { [vec![title.into()], lines].concat() }
}

struct Writer<'a> {
    comments: &'a Comments,
    taken: BTreeSet<InputPlace>,
    entries: Vec<Entry>,
    notes: Vec<ImportNote>,
    todos: Vec<String>,
}

impl Writer<'_> {
    fn heading(&mut self, found: &FoundServer) -> Vec<String> {
        let server = &found.server;
        let files: BTreeSet<InputPlace> = server.places().into_iter().map(|place| place.at(0)).collect();
        let comments = self.comments.take(files.iter().chain(server.own_places()), &mut self.taken);
        let said = server.origin.about.iter().cloned().chain(comments.into_iter().map(|comment| comment.text));
        std::iter::once(format!("Imported from {}.", found.source)).chain(said).collect()
    }

    /// `path` is the key with those above it, for the report.
    fn entry<T>(&mut self, path: &str, key: &str, stated: &Stated<T>, yaml: impl Fn(&T) -> Yaml) -> Entry {
        let entry = match &stated.value {
            Ok(value) => Entry::new(key, yaml(value)),
            Err(cause) => Entry::new(key, Yaml::Todo).remark(self.todo(path, &stated.place(), cause)),
        };
        self.commented(entry, &stated.places)
    }

    /// Returns the cause as it may be shown.
    fn todo(&mut self, path: &str, place: &InputPlace, cause: &str) -> String {
        let ImportNote { message, place, kind } = ImportNote::new(Todo, place, cause);
        self.notes.push(ImportNote { message: format!("`{path}`: {message}"), place, kind });
        self.todos.push(path.into());
        message
    }

    fn commented(&mut self, mut entry: Entry, places: &[InputPlace]) -> Entry {
        for Comment { text, is_beside, .. } in self.comments.take(places, &mut self.taken) {
            if is_beside && entry.remark.is_none() { entry.remark = Some(text) } else { entry.comments.push(text) }
        }
        entry
    }

    fn variables(&mut self, server: &ImportedServer, inherited: Option<&Profile>) {
        for (name, stated) in &server.env {
            let inherited = inherited.and_then(|profile| profile.env.get(name));
            if !matches!(inherited, Some(EnvValue::Text(text)) if stated.value == Ok(Yaml::text(text))) {
                let entry = self.entry(&format!("env.{name}"), name, stated, Yaml::clone);
                entry.under(&["env"]).merge_into(&mut self.entries);
            }
        }
    }

    fn extra_args(&mut self, server: &ImportedServer) {
        let (mut words, mut causes) = (Vec::new(), Vec::new());
        for stated in &server.extra_args {
            match &stated.value {
                Ok(texts) => words.extend(texts.iter().map(Yaml::text)),
                Err(cause) => {
                    causes.push(self.todo("extra_args", &stated.place(), cause));
                    words.push(Yaml::Todo);
                }
            }
        }
        if !words.is_empty() {
            let remark = (!causes.is_empty()).then(|| causes.join("; "));
            let places: Vec<InputPlace> = server.extra_args.iter().flat_map(|stated| stated.places.clone()).collect();
            let entry = self.commented(Entry { remark, ..Entry::new("extra_args", Yaml::List(words)) }, &places);
            self.entries.push(entry);
        }
    }

    fn replaces(&mut self, server: &ImportedServer, systemd: Manager) {
        let origin = &server.origin;
        let mut review = |message: String| self.notes.push(ImportNote::new(Review, &origin.place, message));
        // A proxy's own containers come and go with it.
        let container = origin.behind.as_ref().map_or(origin, |behind| &behind.proxy).container.as_ref();
        let replaced = match (&origin.unit, container) {
            (Some(unit), _) => {
                if systemd == Manager::None || unit.manager.is_some_and(|manager| manager != systemd) {
                    let (mode, cure) = (systemd.name(), "change that key, or stop the unit yourself");
                    review(format!("a host with `systemd: {mode}` cannot replace {}; {cure}", unit.name));
                }
                (systemd != Manager::None).then(|| unit.name.clone())
            }
            (None, Some(Container { name: Some(name), .. })) if check_name(name).is_ok() => {
                Some(format!("container:{name}"))
            }
            (None, Some(_)) => {
                review(
                    "stop its container before `fleet apply`, which can replace only one with a lasting name".into(),
                );
                None
            }
            (None, None) => None,
        };
        let entry = |name| Entry::new("replaces", Yaml::Text(name)).remark("the first apply stops and disables it");
        self.entries.extend(replaced.map(entry));
    }

    fn own_keys(&mut self, server: &ImportedServer, systemd: Manager) {
        let mode = systemd.name();
        for key in &server.origin.keys {
            let is_user = key.entry.key == "user";
            if server.image.is_some() && ["user", "Group"].contains(&key.entry.key.as_str()) {
                let message = format!("`{}`: a container runs as its engine's account", key.entry.key);
                self.notes.push(ImportNote::new(Dropped, &key.place, message));
            } else if (is_user && systemd != Manager::System) || (key.path.len() > 1 && systemd == Manager::None) {
                let message = format!("`{}`: a host with `systemd: {mode}` has no use for it", key.entry.key);
                self.notes.push(ImportNote::new(Dropped, &key.place, message));
            } else {
                let entry = self.commented(key.entry.clone(), std::slice::from_ref(&key.place));
                entry.under(key.path).merge_into(&mut self.entries);
            }
        }
        let was_root = server.origin.unit.is_some() && !server.origin.keys.iter().any(|key| key.entry.key == "user");
        if was_root && systemd == Manager::System && server.image.is_none() {
            let message = "an account of its own, where the unit had root's; `service.user` names another";
            self.notes.push(ImportNote::new(Assumed, &server.origin.place, message));
        }
    }

    /// The fleet's `defaults` would otherwise change what the original meant.
    fn undo_defaults(&mut self, server: &ImportedServer, inherited: &Profile) {
        let is_changed = |key: Key, value: &Value| match key.setting().role {
            Role::Pinned(usual) => value.to_string() != usual,
            _ => true,
        };
        let unsaid = inherited.settings.iter().filter(|(key, _)| !server.settings.contains_key(key));
        let mut keys: Vec<&str> =
            unsaid.filter(|(key, value)| is_changed(*key, value)).map(|(key, _)| key.name()).collect();
        keys.extend((inherited.gpus.is_some() && server.gpus.is_none() && server.asks_for_cards()).then_some("gpus"));
        keys.extend((!inherited.extra_args.is_empty() && server.extra_args.is_empty()).then_some("extra_args"));
        for key in keys {
            let (group, name) = group_and_name(key);
            let reason = "the fleet has a default, which the original did not";
            Entry::new(name, Yaml::bare("null")).remark(reason).under(group.as_slice()).merge_into(&mut self.entries);
            self.notes.push(ImportNote::new(Assumed, &server.origin.place, format!("`{key}: null`: {reason}")));
        }
    }
}
