//! The presets of llama-server's router mode: a section for each model, over `[*]`. See `common/preset.cpp`.

use std::rc::Rc;

use crate::config::{Entry, Yaml};
use crate::import::command::{BehindProxy, EnvVar, Named, StartCommand};
use crate::import::{
    Assumed, Dropped, InputError, InputReader, Result, Review, Unknown, Word, before_comment, names, path,
};
use crate::llama::{Key, parse_bool, shard_paths};

const ROUTER_KEYS: [&str; 2] = ["stop-timeout", "dedup-cache-models"];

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

/// Presets with no command to say where their router listened.
pub fn read_alone(reader: &mut InputReader, text: &Word, caller: &StartCommand) -> Result<()> {
    read(reader, text, &Rc::new(caller.running(&[Word::default()])), None)?;
    let message = "the router's command was not read, so its address, keys and flags are not known; import it too";
    if !reader.found.is_empty() {
        reader.note(Review, &caller.place, message);
    }
    Ok(())
}

/// A model of a router's, which has the router's flags over its own keys.
fn model_of(router: &Rc<StartCommand>, name: &Word) -> StartCommand {
    let behind = BehindProxy { proxy: router.clone(), names: vec![name.clone()], is_on_demand: true };
    StartCommand { behind: Some(behind), ..router.titled(name) }
}

/// `folder` is `--models-dir`.
fn read(reader: &mut InputReader, text: &Word, router: &Rc<StartCommand>, folder: Option<&Word>) -> Result<()> {
    let (shared, own): (Vec<_>, Vec<_>) = sections(text)?.into_iter().partition(|section| section.name.as_str() == "*");
    for Section { name, pairs } in &own {
        let mut server = model_of(router, name);
        for (key, value) in shared.iter().flat_map(|section| &section.pairs).chain(pairs) {
            if !reader.spend(value.weight() + 4096) {
                return Ok(());
            }
            set(reader, &mut server, key, value);
        }
        match folder {
            _ if server.names_model() => {}
            // The router knows a model in its cache by the name that `-hf` takes.
            _ if name.matches('/').count() == 1 => server.named.push(Named::new(Key::HfRepo, name.clone())),
            Some(folder) => {
                reader.note(Assumed, &name.place(), format!("`[{name}]` is the file of that name in `{folder}`"));
                server.named.push(Named::new(Key::Model, name.with_text(format!("{folder}/{name}.gguf"))));
            }
            None => {
                let message = format!("`[{name}]` has no model, so it has no profile; give it `model = FILE`");
                reader.note(Review, &name.place(), message);
                continue;
            }
        }
        reader.add(server);
    }
    Ok(())
}

fn set(reader: &mut InputReader, server: &mut StartCommand, key: &Word, value: &Word) {
    let lower = key.to_ascii_lowercase().replace('_', "-");
    // `-C` is a mask of CPUs, but a plain number there is a context.
    let is_context = lower == "c" && value.parse::<u32>().is_ok();
    let setting = names::of_server(if is_context { &lower } else { key });
    if let Some(((Key::Alias, _), behind)) = setting.zip(server.behind.as_mut()) {
        behind.names.push(value.clone());
    } else if lower == "load-on-startup" {
        let is_warm = Entry::new("warm", Yaml::bare(parse_bool(value) == Some(true)));
        server.add_key(&["service"], is_warm, &key.place());
    } else if let Some((setting, is_positive)) = setting {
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
    let joined = |word: &Word| Some(word.part(word.strip_prefix("--")?.strip_prefix(name)?.strip_prefix('=')?));
    let by_variable = server.variable(&format!("LLAMA_ARG_{}", name.to_ascii_uppercase().replace('-', "_")));
    by_flag.cloned().or(server.words.iter().find_map(joined)).or(by_variable.cloned())
}

pub fn is_router(server: &StartCommand) -> bool {
    !server.names_model() && router_option(server, "models-preset").or(router_option(server, "models-dir")).is_some()
}

pub fn follow_router(reader: &mut InputReader, mut router: StartCommand) {
    let [preset, folder] = ["models-preset", "models-dir"].map(|name| router_option(&router, name));
    let mut is_value = false;
    router.words.retain(|word| {
        let is_flag = word.starts_with("--models-") || word.starts_with("--no-models-");
        if is_flag && !word.starts_with("--models-preset") && !word.starts_with("--models-dir") {
            reader.note(Dropped, &word.place(), format!("`{word}`: the gateway loads what is asked for and fits"));
        }
        let is_routers = is_flag || (is_value && !word.starts_with("--"));
        is_value = is_flag && !word.ends_with("autoload") && !word.contains('=');
        !is_routers
    });
    for variable in router.env.extract_if(.., |variable| variable.name.starts_with("LLAMA_ARG_MODELS_")) {
        reader.usage.read(&variable.name);
    }
    let (router, earlier) = (Rc::new(router), reader.found.len());
    let on_host = |path: &Word| router.host_path(&path::join(&router.folder.path, path));
    if let Some(text) = preset.as_ref().and_then(|file| reader.open_models("a router", &on_host(file), &router.place))
        && let Err(error) = read(reader, &text, &router, folder.as_ref())
    {
        reader.note(Review, &router.place, format!("its presets were not read: {error}"));
    }
    let Some(folder) = folder else { return };
    let is_model = |file: &String| {
        names::is_gguf(file) && !file.contains("mmproj") && shard_paths(file).first().is_none_or(|first| first == file)
    };
    let files = Vec::from_iter(reader.list(&on_host(&folder)).into_iter().filter(is_model));
    for file in &files {
        let name = folder.with_text(path::stem(file));
        if reader.found[earlier..].iter().all(|server| server.variant.as_deref() != Some(&name)) {
            let mut server = model_of(&router, &name);
            server.named.push(Named::new(Key::Model, folder.with_text(format!("{folder}/{}", path::file_name(file)))));
            reader.add(StartCommand { title: None, ..server });
        }
    }
    if preset.is_some() || !files.is_empty() {
        let message = format!("any other model that the router found under `{folder}` needs a profile too");
        return reader.note(Review, &folder.place(), message);
    }
    let some_file = Unknown::Other(format!("any file in {folder}, as this was a router; copy this profile for each"));
    let behind = Some(BehindProxy { proxy: router.clone(), names: Vec::new(), is_on_demand: true });
    let mut server = StartCommand { behind, ..StartCommand::clone(&router) };
    server.named.push(Named::new(Key::Model, folder.with_text(some_file.to_text())));
    reader.add(server);
}
