//! A server never comes out more open than it was: a key or an address that it may have been given is a `TODO`.

use std::collections::BTreeSet;

use super::comments::Comments;
use super::{ImportedServer, InputPlace, InputReader, Stated, before_comment};
use crate::llama::Key;

const KEY_MARKS: [&str; 4] = ["--api-key", "--api_key", "LLAMA_API_KEY", "LLAMA_ARG_API_KEY"];
const BIND_MARKS: [&str; 1] = ["--host"];

pub fn keep(servers: &mut [ImportedServer], reader: &InputReader, comments: &Comments) {
    let keys = unused_mentions(Key::ApiKeyFile, &KEY_MARKS, servers, reader);
    let binds = unused_mentions(Key::Bind, &BIND_MARKS, servers, reader);
    for server in servers.iter_mut().filter(|server| !server.origin.is_ours) {
        let block = server.origin.title.as_ref().map(|title| comments.block(title));
        let doubt = |marks: &[&str], mentions: &[InputPlace]| {
            let is_its =
                |at: &&InputPlace| block.as_ref().is_none_or(|own| own.contains(at) || own.start.file != at.file);
            let mut unread = server.unread_arguments.iter();
            let argument = unread.find(|(_, cause)| marks.iter().any(|mark| cause.contains(mark)));
            mentions.iter().find(is_its).or(argument.map(|(place, _)| place)).cloned()
        };
        let exposure = server.exposure();
        let key = doubt(&KEY_MARKS, &keys).or(reader.unread_settings.clone().filter(|_| exposure.is_public));
        let bind = doubt(&BIND_MARKS, &binds).filter(|_| exposure.is_public && !server.unread_arguments.is_empty());
        for (setting, place, cause) in [
            (
                Key::ApiKeyFile,
                key.filter(|_| !exposure.has_keys),
                "a key; name a file that holds it, or remove this line",
            ),
            (Key::Bind, bind, "another address; write the one that it listened on"),
        ] {
            if let Some(place) = place {
                let value = Err(format!("{} may have given it {cause}", place.short()));
                server.address_mut().insert(setting, Stated { value, places: vec![place] });
            }
        }
    }
}

/// The lines that have one of these marks, and gave no server that setting.
fn unused_mentions(key: Key, marks: &[&str], servers: &[ImportedServer], reader: &InputReader) -> Vec<InputPlace> {
    let stated = servers.iter().filter_map(|server| server.address().get(&key));
    let used: BTreeSet<&InputPlace> = stated.flat_map(|stated| &stated.places).collect();
    let is_mention = |line: &str| {
        let line = before_comment(line, "#");
        let says_nothing = ["echo ", "printf ", ";"].iter().any(|start| line.starts_with(start)) || line.ends_with('=');
        !says_nothing && marks.iter().any(|mark| line.contains(mark))
    };
    let mut mentions = Vec::new();
    for (file, input) in &reader.opened {
        let lines = input.text.lines().zip(1..).filter(|(line, _)| is_mention(line));
        mentions.extend(lines.map(|(_, line)| InputPlace { file: file.clone(), line }).filter(|at| !used.contains(at)));
    }
    mentions
}
