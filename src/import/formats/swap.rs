//! llama-swap's configuration: a command for each model, with macros.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::yaml::{self, ForeignNode};
use crate::config::{Entry, Yaml};
use crate::import::command::{BehindProxy, EnvVar, Named, StartCommand};
use crate::import::{
    Dropped, Escapes, InputReader, Result, Review, Unknown, Word, before_comment, is_among, launch, path, split,
};
use crate::llama::Key;

/// How deep macros may use other macros.
const MAX_ROUNDS: usize = 16;
const FOR_THE_PROXY: &str = "it is for llama-swap's own proxy";

type Macros = BTreeMap<String, Word>;

/// A file with no command to say where llama-swap listened.
pub fn read_alone(reader: &mut InputReader, root: ForeignNode, caller: &StartCommand) -> Result<()> {
    read(reader, root, caller, Vec::new())?;
    let message = "llama-swap's command was not read, so the gateway has its usual port on 127.0.0.1; \
                   import that command too, or correct the gateway's `bind` and `port`";
    if !reader.found.is_empty() {
        reader.note(Review, &caller.place, message);
    }
    Ok(())
}

/// The command that starts llama-swap.
pub fn follow(reader: &mut InputReader, command: &StartCommand) {
    let option = |name: &str| {
        let value = |(index, word): (usize, &Word)| match word.trim_start_matches('-').strip_prefix(name)? {
            "" => command.words.get(index + 1).cloned(),
            rest => Some(word.part(rest.strip_prefix('=')?)),
        };
        command.words.iter().enumerate().rev().filter(|(_, word)| word.starts_with('-')).find_map(value)
    };
    let files = [(Key::SslCertFile, "tls-cert-file"), (Key::SslKeyFile, "tls-key-file")];
    let mut address = Vec::from_iter(files.into_iter().filter_map(|(key, name)| Some(Named::new(key, option(name)?))));
    let usual = Word::new(if address.is_empty() { ":8080" } else { ":8443" }, &command.place);
    let listen = option("listen").unwrap_or(usual);
    let (bind, port) = listen.rsplit_once(':').unwrap_or((&listen, &listen));
    let bind = if bind.is_empty() { "0.0.0.0" } else { bind.trim_matches(['[', ']']) };
    address.extend([(Key::Bind, bind), (Key::Port, port)].map(|(key, text)| Named::new(key, listen.with_text(text))));

    let config = path::join(&command.folder.path, option("config").as_deref().unwrap_or("config.yaml"));
    let Some(text) = reader.open_models("llama-swap", &command.host_path(&config), &command.place) else { return };
    let file = &text.first_place().at(0);
    if let Err(error) =
        yaml::parse(&text, file).and_then(|node| read(reader, ForeignNode { node: &node, file }, command, address))
    {
        reader.note(Review, &command.place, format!("its models were not read: {error}"));
    }
}

fn read(reader: &mut InputReader, root: ForeignNode, caller: &StartCommand, mut address: Vec<Named>) -> Result<()> {
    let mut shared = macros_of(root);
    shared.extend(
        ["HOME", "env.HOME"].map(|name| (name.into(), shared.get(name).cloned().unwrap_or(Word::unplaced("~")))),
    );
    shared.extend(caller.env.iter().map(|variable| (format!("env.{}", variable.name), variable.value.clone())));
    shared.insert("PORT".into(), Word::unplaced(Unknown::Other("the port that llama-swap chose".into()).to_text()));
    for key in root.get("apiKeys").map(ForeignNode::words).unwrap_or_default() {
        address.push(Named { name: "apiKeys".into(), ..Named::new(Key::ApiKey, expand(reader, &key, &shared)) });
    }
    let proxy = Rc::new(StartCommand { named: address, ..caller.running(&[Word::default()]) });
    let (models, resident) = (root.get("models"), resident(root));
    let preloaded = root.at(&["hooks", "on_startup", "preload"]).map(ForeignNode::words).unwrap_or_default();
    for (id, model) in models.unwrap_or(root).pairs() {
        if !reader.spend(shared.values().map(|text| text.weight() + size_of::<Word>()).sum()) {
            break;
        }
        let mut macros = shared.clone();
        macros.extend(macros_of(model));
        macros.insert("MODEL_ID".into(), Word::unplaced(id.as_str()));
        let words = split(&expand(reader, &model.text("cmd").unwrap_or_default(), &macros), Escapes::Posix)?;

        let own_ttl = model.text("ttl").filter(|seconds| seconds.as_str() != "-1");
        let ttl = own_ttl.or(root.text("globalTTL")).filter(|seconds| seconds.parse().is_ok_and(|n: u32| n > 0));
        let names = [vec![id.clone()], model.get("aliases").map(ForeignNode::words).unwrap_or_default()].concat();
        let is_on_demand = ttl.is_some() || !resident.contains(&id);
        let is_warm = is_on_demand && names.iter().any(|name| preloaded.contains(name));
        let behind = Some(BehindProxy { proxy: proxy.clone(), names, is_on_demand });
        let mut server = StartCommand { words, behind, ..caller.titled(&id) };
        if let Some(seconds) = ttl {
            server.add_key(
                &["service"],
                Entry::new("idle_timeout", Yaml::text(format!("{seconds}s"))),
                &seconds.place(),
            );
        }
        if is_warm {
            server.add_key(&["service"], Entry::new("warm", Yaml::bare(true)), &id.place());
        }
        read_model(reader, model, &macros, server);
    }
    for (key, _) in root.pairs().into_iter().filter(|_| models.is_some()) {
        let (kind, reason) = match key.as_str() {
            "models" | "macros" | "startPort" | "apiKeys" | "globalTTL" | "hooks" => continue,
            "groups" | "matrix" | "routing" => (Dropped, "the gateway loads together whatever fits"),
            "peers" | "profiles" | "selectors" => (Review, "the gateway does not know the names that it gave clients"),
            _ => (Dropped, FOR_THE_PROXY),
        };
        reader.note(kind, &key.place(), format!("`{key}`: {reason}"));
    }
    Ok(())
}

/// The models that nothing unloads: those of a persistent group, unless they swap among themselves.
fn resident(root: ForeignNode) -> Vec<Word> {
    let groups = root.get("groups").or(root.at(&["routing", "router", "settings", "groups"]));
    let members = |(_, group): (Word, ForeignNode)| {
        let members = group.get("members")?.words();
        let stay_together = members.len() == 1 || group.switch("swap") == Some(false);
        (group.switch("persistent")? && stay_together).then_some(members)
    };
    groups.into_iter().flat_map(ForeignNode::pairs).filter_map(members).flatten().collect()
}

fn read_model(reader: &mut InputReader, model: ForeignNode, macros: &Macros, mut server: StartCommand) {
    let mut left = Vec::new();
    for (key, value) in model.pairs() {
        match key.to_ascii_lowercase().as_str() {
            name if is_among(name, "cmd macros ttl aliases") => {}
            "env" => {
                let assignments =
                    value.words().into_iter().filter_map(|word| expand(reader, &word, macros).assignment());
                assignments.for_each(|(name, value)| server.set(EnvVar::explicit(&name, value)));
            }
            "name" | "description" => server.about.extend(value.word().map(|text| text.to_string())),
            "filters" => {
                left.push((Review, key, "the gateway changes no request; put lasting values under `sampling`"))
            }
            _ => left.push((Dropped, key, FOR_THE_PROXY)),
        }
    }
    let (id, place, notes) = (server.variant.clone().unwrap_or_default(), server.place.clone(), reader.notes.len());
    if launch::follow(reader, server) {
        left.iter().for_each(|(kind, key, why)| reader.note(*kind, &key.place(), format!("`{key}`: {why}")));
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

/// A name that no macro has becomes an unknown.
fn expand(reader: &mut InputReader, text: &Word, macros: &Macros) -> Word {
    let mut text = without_comments(text);
    for round in 1..=MAX_ROUNDS {
        if !text.contains("${") || !reader.spend(text.weight()) {
            break;
        }
        text = text.substitute('$', |rest| {
            let name = rest[..rest.floor_char_boundary(128)].strip_prefix('{')?.split_once('}')?.0;
            reader.usage.read(name.trim_start_matches("env."));
            let value = match macros.get(name).filter(|_| round < MAX_ROUNDS) {
                Some(value) => reader.spend(value.weight() * 4).then(|| without_comments(value))?,
                None => Word::unplaced(Unknown::Unset(format!("${{{name}}}")).to_text()),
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
