//! Variables with no script to say what they are for, so that their names must.

use std::collections::BTreeSet;

use crate::import::command::{EnvVar, Named, StartCommand};
use crate::import::names::{NameMeaning, is_gguf, meanings};
use crate::import::{Escapes, InputReader, Result, Unknown, Word, launch, path, split};
use crate::llama::{FileRole, Key, is_remote};

/// `CHAT_MODEL` and `EMBED_MODEL` are two servers, which share whatever has neither prefix.
pub fn read(reader: &mut InputReader, variables: &[EnvVar], caller: &StartCommand) -> Result<()> {
    let is_model =
        |name: &str, value: &str| meanings(name, value) == [NameMeaning::Setting(Key::Model, true)] && is_gguf(value);
    let prefix = |variable: &'_ EnvVar| {
        let (prefix, rest) = variable.name.split_once('_')?;
        (meanings(&variable.name, &variable.value).is_empty() && is_model(rest, &variable.value))
            .then(|| format!("{prefix}_"))
    };
    let prefixes: BTreeSet<String> = variables.iter().filter_map(prefix).collect();
    if prefixes.is_empty() || variables.iter().any(|variable| is_model(&variable.name, &variable.value)) {
        read_one(reader, variables, "", caller)?;
    }
    for prefix in &prefixes {
        if !reader.spend(size_of_val(variables)) {
            break;
        }
        let variant = (prefixes.len() > 1).then(|| prefix.trim_end_matches('_').to_lowercase());
        read_one(reader, variables, prefix, &StartCommand { variant, ..caller.clone() })?;
    }
    Ok(())
}

fn read_one(reader: &mut InputReader, variables: &[EnvVar], prefix: &str, caller: &StartCommand) -> Result<()> {
    let mut server = StartCommand { is_loose: true, ..caller.running(&[Word::default()]) };
    let mut model_folder = None;
    let (own, shared): (Vec<_>, Vec<_>) = variables.iter().partition(|variable| variable.name.starts_with(prefix));
    for variable @ EnvVar { name, value, .. } in shared.into_iter().chain(own) {
        if !reader.spend(value.weight() * 4 + 4096) {
            break;
        }
        let meanings = meanings(name.strip_prefix(prefix).unwrap_or(name), value);
        if meanings.is_empty() || name.starts_with("LLAMA_ARG_") {
            server.env.push(variable.clone());
            continue;
        }
        reader.usage.read(name);
        for meaning in meanings.into_iter().filter(|_| !value.is_empty()) {
            match meaning {
                NameMeaning::Setting(key, is_positive) => {
                    server.named.push(Named { name: name.clone(), key, is_positive, value: value.clone() });
                }
                NameMeaning::Program => server.words[0] = value.clone(),
                NameMeaning::ModelFolder => model_folder = Some(value),
                NameMeaning::Arguments => server.words.extend(split(value, Escapes::Posix)?),
                NameMeaning::Cards => server.env.push(EnvVar::explicit("GPU_DEVICE_ORDINAL", value.clone())),
            }
        }
    }
    if let Some(folder) = model_folder {
        put_in_folder(&mut server, folder);
    }
    let is_server = |named: &Named| {
        ![Key::Port, Key::Bind, Key::Alias, Key::ApiKey, Key::HfToken, Key::Timeout].contains(&named.key)
    };
    if server.named.iter().any(is_server) || server.has_server_variables() || server.words.len() > 1 {
        launch::server(reader, server);
    }
    Ok(())
}

fn put_in_folder(server: &mut StartCommand, folder: &Word) {
    let is_weights =
        |named: &&mut Named| named.key.setting().kind.file_role() == Some(FileRole::Gguf) && !is_remote(&named.value);
    for named in server.named.iter_mut().filter(is_weights) {
        let mut joined = folder.with_text("");
        joined.push(&named.value.with_text(path::join(folder, &named.value)));
        named.value = joined;
    }
    let has_flag = server.words.iter().any(|word| is_gguf(word)) || server.variable("LLAMA_ARG_MODEL").is_some();
    if !has_flag && !server.named.iter().any(|named| [Key::Model, Key::HfRepo, Key::ModelUrl].contains(&named.key)) {
        let some_file = Unknown::Other(format!("a file in {folder}, but the original does not say which"));
        server.named.push(Named::new(Key::Model, folder.with_text(some_file.to_text())));
    }
}
