//! A systemd unit, with its drop-ins and env files. See systemd.service(5) and systemd.exec(5).

mod directives;
mod syntax;

use std::collections::BTreeSet;

use self::syntax::{Specifiers, UnitLine};
use super::env;
use crate::config::{Manager, check_name};
use crate::import::command::{EnvVar, Folder, OriginalUnit, StartCommand};
use crate::import::{Escapes, InputError, InputReader, Result, Review, Word, launch, path, split};

pub fn read(reader: &mut InputReader, text: &Word, caller: &StartCommand) -> Result<()> {
    let file = caller.words[0].as_str();
    let mut lines = syntax::lines(reader, text);
    for drop_in in reader.list(&format!("{file}.d")).into_iter().filter(|path| path.ends_with(".conf")) {
        if let Some(text) = reader.open_settings(&drop_in, &caller.place) {
            lines.extend(syntax::lines(reader, &text));
        }
    }
    // `systemctl cat` starts with the unit's path.
    let shown = text.lines().next().and_then(|line| line.strip_prefix("# /")).filter(|path| path.ends_with(".service"));
    let (file, lines) = (shown.unwrap_or(file), syntax::in_force(lines));
    let is_named = ["service", "container"].contains(&path::extension(file).as_str());
    let name = format!("{}{}", path::stem(file), if is_named { ".service" } else { "" });
    let unit = OriginalUnit { manager: manager(file, &lines), name };
    match unit.name.strip_suffix("@.service") {
        None => read_instance(reader, &lines, unit, caller),
        Some(prefix) => instances(reader, &lines, caller)?.into_iter().try_for_each(|instance| {
            let unit = OriginalUnit { name: format!("{prefix}@{instance}.service"), ..unit.clone() };
            read_instance(reader, &lines, unit, &StartCommand { variant: Some(instance), ..caller.clone() })
        }),
    }
}

fn manager(file: &str, lines: &[UnitLine]) -> Option<Manager> {
    let is_wanted_by = |target: &str| lines.iter().any(|line| line.is("WantedBy") && line.value.contains(target));
    let has_account = lines.iter().any(|line| line.is("User") || line.is("DynamicUser"));
    match path::parent(file) {
        folder if folder.ends_with("systemd/user") => Some(Manager::User),
        folder if folder.ends_with("systemd/system") || has_account || is_wanted_by("multi-user") => {
            Some(Manager::System)
        }
        _ => is_wanted_by("default.target").then_some(Manager::User),
    }
}

/// A template has an instance for each file that its `EnvironmentFile`, or a path in its command, can name.
fn instances(reader: &InputReader, lines: &[UnitLine], caller: &StartCommand) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    let naming = lines.iter().filter(|line| line.is("EnvironmentFile") || line.is("ExecStart"));
    for word in
        naming.flat_map(|line| line.value.split_whitespace().filter(|word| word.contains('/') || !line.is("ExecStart")))
    {
        let pattern = word.trim_matches(['-', '"']).replace("%I", "%i").replace("%h", "~");
        let Some((before, after)) = path::file_name(&pattern).split_once("%i") else { continue };
        let instance =
            |file: &String| Some(path::file_name(file).strip_prefix(before)?.strip_suffix(after)?.to_owned());
        let files = reader.candidates_in(path::parent(&pattern), &caller.place);
        let names =
            |files: &Vec<String>| files.iter().filter_map(instance).filter(|name| check_name(name).is_ok()).collect();
        found.extend(files.iter().map(names).find(|names: &Vec<String>| !names.is_empty()).unwrap_or_default());
    }
    let cure = "name the files that `%i` stands in too, or run `fleet import --running`";
    let none =
        || InputError::new(&caller.place, format!("this is a template, and none of its instances was found; {cure}"));
    if found.is_empty() { Err(none()) } else { Ok(found) }
}

fn read_instance(
    reader: &mut InputReader,
    lines: &[UnitLine],
    unit: OriginalUnit,
    caller: &StartCommand,
) -> Result<()> {
    let user = lines.iter().rfind(|line| line.is("User")).map(|line| line.value.as_str());
    let specifiers = Specifiers::new(&unit, user);
    let home = user.filter(|user| *user != "root").map_or(specifiers.home().into(), |user| format!("/home/{user}"));
    let folder = Folder::known(if unit.manager == Some(Manager::System) { "/" } else { "~" });
    let mut server = StartCommand { folder, ..caller.clone() };
    server.set(EnvVar { name: "HOME".into(), value: Word::new(&home, &caller.place), is_explicit: false });
    let is_ours = directives::is_ours(lines);
    server.unit = (unit.name.ends_with(".service") && !is_ours).then_some(unit);

    let values = |name: &'static str| lines.iter().filter(move |line| line.is(name) && line.section == "service");
    let words = |line: &UnitLine| -> Result<Vec<Word>> {
        Ok(split(&line.value, Escapes::Systemd)?.iter().map(|word| specifiers.fill(word)).collect())
    };
    for line in values("Environment") {
        for (name, value) in words(line)?.iter().filter_map(Word::assignment) {
            reader.usage.define(&name, &value.place());
            server.set(EnvVar::explicit(&name, value));
        }
    }
    // Files have the last word, wherever they are named.
    for line in values("EnvironmentFile") {
        let file = specifiers.fill(&line.value);
        if let Some(text) = reader.open_settings(file.trim_start_matches('-').trim_matches('"'), &line.place) {
            env::literal_variables(reader, &text).into_iter().for_each(|variable| server.set(variable));
        }
    }
    if let Some(line) = values("WorkingDirectory").next_back() {
        let folder = specifiers.fill(&line.value).trim_start_matches('-').trim_matches('"').to_owned();
        server.folder = Folder::known(if folder == "~" { home } else { folder });
    }
    directives::carry(reader, lines, &specifiers, &mut server);

    let mut commands = Vec::new();
    for line in values("ExecStart") {
        commands.push((syntax::command(reader, words(line)?, &server), line.place.clone()));
    }
    commands.extend(directives::quadlet(lines, &specifiers)?);
    if commands.is_empty() {
        return Err(InputError::new(&caller.place, "this unit has no `ExecStart` under `[Service]`"));
    }
    for (words, place) in commands {
        launch::follow(reader, StartCommand { words, place, ..server.clone() });
    }
    if server.unit.is_none() && !is_ours {
        reader.note(Review, &caller.place, "the unit's name is not known; write it under `replaces`");
    }
    Ok(())
}
