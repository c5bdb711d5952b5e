//! llama-swap's configuration: a command for each model, with macros.

use std::collections::BTreeMap;

use super::yaml::ForeignNode;
use crate::import::command::{EnvVar, Named, StartCommand};
use crate::import::{Dropped, Escapes, InputReader, Result, Review, Unknown, Word, before_comment, launch, split};
use crate::llama::Key;

/// llama-swap's own default for `startPort`.
const FIRST_PORT: u32 = 5800;
/// How deep macros may use other macros.
const MAX_ROUNDS: usize = 16;

type Macros = BTreeMap<String, Word>;

pub fn read(reader: &mut InputReader, root: ForeignNode, caller: &StartCommand) -> Result<()> {
    let mut port = root.get("startPort").and_then(|item| item.word()?.parse().ok()).unwrap_or(FIRST_PORT);
    let mut models = root.get("models").map(ForeignNode::pairs).unwrap_or_default();
    // It hands out ports in this order.
    models.sort_by(|(one, _), (other, _)| one.as_str().cmp(other));
    let shared = macros_of(root);
    for (id, model) in &models {
        if !reader.spend(shared.values().map(|text| text.weight() + size_of::<Word>()).sum()) {
            break;
        }
        let mut macros = shared.clone();
        macros.extend(macros_of(*model));
        macros.insert("MODEL_ID".into(), Word::unplaced(id.as_str()));
        let command = model.get("cmd").and_then(ForeignNode::word).unwrap_or_default();
        let has_any_port = expand(reader, &command, &macros, false).contains("${PORT}");
        macros.insert("PORT".into(), Word::unplaced(port.to_string()));
        port = port.saturating_add(has_any_port.into());

        let words = split(&expand(reader, &command, &macros, true), Escapes::Posix)?;
        let mut server = StartCommand { words, has_any_port, ..caller.titled(id) };
        server.named.push(Named::new(Key::Alias, id.clone()));
        read_model(reader, *model, &macros, server);
    }
    for (key, _) in root.pairs().iter().filter(|(key, _)| !["models", "macros", "startPort"].contains(&key.as_str())) {
        let cure = if key.as_str() == "apiKeys" { "give each profile an `api_key_file`" } else { FOR_THE_PROXY };
        reader.note(Dropped, &key.place(), format!("`{key}`: {cure}"));
    }
    if reader.found.len() > 1 {
        let message = "llama-swap loaded models on demand, and fleet runs them all at once, each on its own port; \
                       give `state: stopped` to any that `fleet fit` has no room for";
        reader.note(Review, &caller.place, message);
    }
    Ok(())
}

const FOR_THE_PROXY: &str = "it is for llama-swap's own proxy";

fn read_model(reader: &mut InputReader, model: ForeignNode, macros: &Macros, mut server: StartCommand) {
    let mut dropped = Vec::new();
    for (key, value) in model.pairs() {
        match key.to_ascii_lowercase().as_str() {
            "cmd" | "macros" => {}
            "env" => {
                let assignments =
                    value.words().into_iter().filter_map(|word| expand(reader, &word, macros, true).assignment());
                assignments.for_each(|(name, value)| server.set(EnvVar::explicit(&name, value)));
            }
            "name" | "description" => server.about.extend(value.word().map(|text| text.to_string())),
            "ttl" => dropped.push((key, "a server stays loaded; `sleep_idle_seconds` unloads an idle one")),
            _ => dropped.push((key, FOR_THE_PROXY)),
        }
    }
    let (id, place, notes) = (server.variant.clone().unwrap_or_default(), server.place.clone(), reader.notes.len());
    if launch::follow(reader, server) {
        dropped.iter().for_each(|(key, why)| reader.note(Dropped, &key.place(), format!("`{key}`: {why}")));
    } else {
        let unread: Vec<_> = reader.notes.drain(notes..).filter(|note| note.kind == Review).collect();
        reader.notes.extend(unread);
        reader.note(Dropped, &place, format!("`{id}`: its `cmd` starts no llama-server"));
    }
}

fn macros_of(owner: ForeignNode) -> Macros {
    let pairs = owner.get("macros").map(ForeignNode::pairs).unwrap_or_default();
    pairs.into_iter().filter_map(|(name, value)| Some((name.to_string(), value.word()?))).collect()
}

/// With `is_final`, a name that no macro has becomes an unknown.
fn expand(reader: &mut InputReader, text: &Word, macros: &Macros, is_final: bool) -> Word {
    let mut text = without_comments(text);
    for round in 1..=MAX_ROUNDS {
        if !text.contains("${") || !reader.spend(text.weight()) {
            break;
        }
        text = text.substitute('$', |rest| {
            let name = rest[..rest.floor_char_boundary(128)].strip_prefix('{')?.split_once('}')?.0;
            let value = match macros.get(name).filter(|_| round < MAX_ROUNDS) {
                Some(value) => reader.spend(value.weight() * 4).then(|| without_comments(value))?,
                None => is_final.then(|| Word::unplaced(Unknown::Unset(format!("${{{name}}}")).to_text()))?,
            };
            Some((name.len() + 2, value))
        });
    }
    text
}

fn without_comments(text: &Word) -> Word {
    let lines: Vec<Word> =
        text.lines().map(|line| text.part(before_comment(line, "#").trim_end_matches('\\'))).collect();
    Word::join(&lines, " ")
}
