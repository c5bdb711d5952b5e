//! The presets of llama-server's router mode: a section for each model, over `[*]`. See `common/preset.cpp`.

use crate::import::command::{EnvVar, Named, StartCommand};
use crate::import::{Dropped, InputError, InputReader, Result, Review, Unknown, Word, before_comment, names, path};
use crate::llama::{Key, argv, parse_bool};

const ROUTER_KEYS: [&str; 3] = ["load-on-startup", "stop-timeout", "dedup-cache-models"];
const MODEL_KEYS: [Key; 3] = [Key::Model, Key::HfRepo, Key::ModelUrl];

struct Section {
    name: Word,
    pairs: Vec<(Word, Word)>,
}

fn sections(text: &Word) -> Result<Vec<Section>> {
    let mut sections = vec![Section { name: Word::new("default", &text.first_place()), pairs: Vec::new() }];
    for line in text.lines().map(|line| before_comment(line, "#;")).filter(|line| !line.is_empty()) {
        if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            sections.push(Section { name: text.part(name.trim()), pairs: Vec::new() });
        } else if let Some(((key, value), section)) = line.split_once('=').zip(sections.last_mut()) {
            let value = value.trim();
            let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
            section.pairs.push((text.part(key.trim().trim_start_matches('-')), text.part(unquoted.unwrap_or(value))));
        } else {
            let message = "this line is neither `[NAME]` nor `KEY = VALUE`; correct it";
            return Err(InputError::new(&text.part(line).place(), message));
        }
    }
    sections.iter_mut().for_each(|section| section.pairs.retain(|(key, _)| !key.eq_ignore_ascii_case("version")));
    sections.retain(|section| section.name.as_str() != "default" || !section.pairs.is_empty());
    Ok(sections)
}

/// `router` has the flags that every model gets, over its own keys.
pub fn read(reader: &mut InputReader, text: &Word, router: &StartCommand) -> Result<()> {
    let (shared, own): (Vec<_>, Vec<_>) = sections(text)?.into_iter().partition(|section| section.name.as_str() == "*");
    for Section { name, pairs } in &own {
        let mut server = StartCommand { has_any_port: true, ..router.titled(name) };
        server.named.push(Named::new(Key::Alias, name.clone()));
        for (key, value) in shared.iter().flat_map(|section| &section.pairs).chain(pairs) {
            if !reader.spend(value.weight() + 4096) {
                return Ok(());
            }
            set(reader, &mut server, key, value);
        }
        if !server.named.iter().any(|named| MODEL_KEYS.contains(&named.key)) {
            // The router knows a model in its cache by the name that `-hf` takes.
            if name.matches('/').count() != 1 {
                let message = format!("`[{name}]` has no model, so it has no profile; give it `model = FILE`");
                reader.note(Review, &name.place(), message);
                continue;
            }
            server.named.push(Named::new(Key::HfRepo, name.clone()));
        }
        reader.add(server);
    }
    if reader.found.len() > 1 {
        let message = "the router loaded models on demand, and fleet runs them all at once, each on its own port; \
                       give `state: stopped` to any that `fleet fit` has no room for";
        reader.note(Review, &text.first_place().at(0), message);
    }
    Ok(())
}

fn set(reader: &mut InputReader, server: &mut StartCommand, key: &Word, value: &Word) {
    let lower = key.to_ascii_lowercase().replace('_', "-");
    // `-C` is a mask of CPUs, but a plain number there is a context.
    let is_context = lower == "c" && value.parse::<u32>().is_ok();
    if let Some((setting, is_positive)) = names::of_server(if is_context { &lower } else { key }) {
        server.named.retain(|earlier| earlier.key != setting);
        server.named.push(Named { name: key.to_string(), key: setting, is_positive, value: value.clone() });
    } else if ROUTER_KEYS.contains(&lower.as_str()) {
        reader.note(Dropped, &key.place(), format!("`{key}`: it is for the router"));
    } else if key.starts_with("LLAMA_") {
        server.set(EnvVar::explicit(key, value.clone()));
    } else {
        let switch = parse_bool(value).filter(|_| value.parse::<i64>().is_err());
        let flag = if switch == Some(false) { format!("--no-{lower}") } else { format!("--{lower}") };
        server.words.push(key.with_text(flag));
        server.words.extend(switch.is_none().then(|| value.clone()));
    }
}

fn router_option(server: &StartCommand, name: &str) -> Option<Word> {
    let by_flag = server.words.windows(2).rfind(|pair| pair[0].strip_prefix("--") == Some(name)).map(|pair| &pair[1]);
    by_flag.or(server.variable(&format!("LLAMA_ARG_{}", name.to_ascii_uppercase().replace('-', "_")))).cloned()
}

pub fn is_router(server: &StartCommand) -> bool {
    let has_model =
        server.words.iter().any(|word| argv::lookup(word).is_some_and(|(key, _)| MODEL_KEYS.contains(&key)));
    !has_model && router_option(server, "models-preset").or(router_option(server, "models-dir")).is_some()
}

pub fn follow_router(reader: &mut InputReader, mut router: StartCommand) {
    let [preset, folder] = ["models-preset", "models-dir"].map(|name| router_option(&router, name));
    let mut is_value = false;
    router.words.retain(|word| {
        let is_routers =
            word.starts_with("--models-") || word.starts_with("--no-models-") || (is_value && !word.starts_with("--"));
        is_value = word.starts_with("--models-") && !word.ends_with("autoload");
        !is_routers
    });
    for variable in router.env.extract_if(.., |variable| variable.name.starts_with("LLAMA_ARG_MODELS_")) {
        reader.usage.read(&variable.name);
    }
    let place = router.place.clone();
    let file = preset.as_ref().map(|file| router.host_path(&path::join(&router.folder.path, file)));
    if let Some(text) = file.and_then(|file| reader.open_settings(&file, &place))
        && let Err(error) = read(reader, &text, &router)
    {
        reader.note(Review, &place, format!("its presets were not read: {error}"));
    }
    match folder {
        Some(folder) if preset.is_some() => {
            let message = format!("the router also served the files in `{folder}`; each needs a profile");
            reader.note(Review, &folder.place(), message);
        }
        Some(folder) => {
            let some_file = Unknown::Other(format!("any file in {folder}, as this was a router"));
            router.named.push(Named::new(Key::Model, folder.with_text(some_file.to_text())));
            reader.add(router);
        }
        None => {}
    }
}
