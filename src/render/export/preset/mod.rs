//! A preset for llama-server's router mode: an INI file with a section for each model. See `common/preset.cpp`.

mod cards;
mod router;
mod section;
mod turns;

use std::collections::HashSet;

use serde_json::{Map, Value as Json, json};

use self::section::Section;
use super::{Export, ExportSource, ExportedCommand, Remarks};
use crate::config::{Blocker, Server};
use crate::llama::FileRole;
use crate::render::Shipping;

struct Model<'a> {
    server: &'a Server<'a>,
    invocation: ExportedCommand,
    name: &'a str,
    section: Section,
}

/// The servers must be of one host.
pub fn preset(source: &ExportSource) -> Result<Export, Blocker> {
    let mut remarks = Remarks::default();
    let (mut models, mut taken) = (Vec::new(), HashSet::new());
    for server in of_one_runtime(source.running(&mut remarks), &mut remarks) {
        let mut invocation = located(source, server, &mut remarks)?;
        cards::renumber(server, &mut invocation, &mut remarks);
        let Some(mut section) = Section::of(server, &invocation, &mut remarks) else { continue };
        let Some((name, aliases)) = names(server, &mut taken, &mut remarks) else { continue };
        if !aliases.is_empty() {
            section.push("alias", aliases.join(","));
        }
        turns::express(server, &mut section, &mut remarks);
        models.push(Model { server, invocation, name, section });
    }

    let start = router::command(source, &models, &mut remarks)?;
    let mut text = source.heading("preset");
    if let Some(start) = &start {
        text += &format!("# Start the router with this, and then the path of this file:\n#   {start}\n");
    }
    for Model { name, section, .. } in &models {
        text += &format!("\n[{name}]\n");
        text.extend(section.pairs().map(|(key, value)| format!("{key} = {value}\n")));
    }
    let object = |model: &Model| (model.name.into(), Json::from_iter(model.section.pairs()));
    let json = json!({"command": start, "models": Map::from_iter(models.iter().map(object))});
    Ok(Export { text, json, remarks })
}

/// A router starts every model with its own binary, which is taken to be the one that most of them use.
fn of_one_runtime<'a>(servers: Vec<&'a Server<'a>>, remarks: &mut Remarks) -> Vec<&'a Server<'a>> {
    let (in_images, servers): (Vec<_>, Vec<_>) = servers.into_iter().partition(|it| it.profile.runtime.is_image());
    in_images.into_iter().for_each(|server| remarks.loss(server, "left out, since a router cannot start a container"));
    let binary = |server: &'a Server| server.profile.runtime.key.as_str();
    let users = |wanted: &&str| servers.iter().filter(|server| binary(server) == *wanted).count();
    let chosen = servers.iter().rev().map(|server| binary(server)).max_by_key(users).unwrap_or_default();
    let (kept, others): (Vec<_>, _) = servers.into_iter().partition(|server| binary(server) == chosen);
    for server in others {
        let cure = format!("export those of runtime `{}` by name, for another router", server.profile.runtime.name);
        remarks.loss(server, format!("left out, since a router runs one binary, here {chosen}; {cure}"));
    }
    kept
}

fn located(source: &ExportSource, server: &Server, remarks: &mut Remarks) -> Result<ExportedCommand, Blocker> {
    let host = &server.profile.host;
    let shipping = if host.ssh.is_some() { Shipping::Deployed } else { Shipping::InPlace };
    let mut invocation = ExportedCommand::of(source, server, shipping, remarks)?;
    let fetched = Vec::from_iter(invocation.downloads.iter().map(|download| download.path.clone()));
    invocation.map_paths(|key, role, path, shipped| {
        if role == FileRole::Secret {
            return Ok(path.into());
        }
        let absolute = source.absolute(server, path, server.place(key))?;
        if shipped.is_some() || fetched.iter().any(|file| file == path) {
            let (key, host) = (key.name(), &host.name);
            remarks.note(server, format!("unless `fleet apply` has done so, put its `{key}` at {absolute} on {host}"));
        }
        Ok(absolute)
    })?;
    Ok(invocation)
}

/// The section's name, which replies carry, and the other names that requests may use. A router refuses to start if
/// two models have a name in common.
fn names<'a>(
    server: &'a Server,
    taken: &mut HashSet<&'a str>,
    remarks: &mut Remarks,
) -> Option<(&'a str, Vec<&'a str>)> {
    // The router reads `*` as every model, and rewrites what follows a colon as a quantization's name.
    let suits_header = |alias: &str| alias != "*" && !alias.contains([']', ':']) && !alias.contains(char::is_control);
    let (mut aliases, repeated): (Vec<_>, _) = server.aliases().into_iter().partition(|alias| !taken.contains(alias));
    let name = aliases.iter().copied().find(|alias| suits_header(alias)).unwrap_or(server.name());
    if taken.contains(name) {
        remarks.loss(server, "left out, since other models have its name and its alias; give it another `alias`");
        return None;
    }
    aliases.retain(|&alias| alias != name);
    let (aliases, unwritable): (Vec<_>, Vec<_>) = aliases.into_iter().partition(|alias| section::can_hold(alias));
    for alias in repeated {
        remarks.loss(server, format!("a router has no replicas, and another model is `{alias}`; ask for `{name}`"));
    }
    for alias in unwritable {
        remarks.loss(server, format!("a preset cannot hold the alias `{alias}`; ask for `{name}`"));
    }
    taken.extend(aliases.iter().chain([&name]));
    Some((name, aliases))
}
