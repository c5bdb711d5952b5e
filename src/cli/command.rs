use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::json;

use super::output::{self, Format};
use super::selection::Selection;
use super::{Answer, Globals, load};
use crate::config::survey::Survey;
use crate::llama::argv;
use crate::llama::spell::spell;
use crate::render;
use crate::render::{Command, Shipping};

/// Print one server's command line
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet command moe
  fleet command moe --format json")]
pub struct Args {
    /// The profile
    name: String,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let selection = Selection { names: vec![args.name], ..Selection::default() };
    let load::Loaded { fleet, facts } = load::offline(globals, &selection, &[])?;
    let survey = Survey::new(&fleet, &facts);
    if load::show_file_problems(&fleet, &selection) || load::show_refusals(&survey, &selection) {
        return Ok(Answer::No);
    }
    let instance = survey.server(&selection.names[0]).context("the profile has errors")?;
    let profile = instance.profile;
    match &instance.build {
        Err(gap) => output::note(format_args!("using the newest spellings, since {gap}")),
        Ok(build) if spell(&instance.resolved.flags, Some(build)).unsupported.is_empty() => {}
        Ok(_) => output::warning("the runtime would refuse this command; `fleet lint` says why"),
    }
    let shipping = if profile.host.ssh.is_some() { Shipping::Deployed } else { Shipping::InPlace };
    let command = render::command(&fleet, instance, shipping).map_err(load::located)?;
    let indices: Vec<String> = command.gpus.iter().map(usize::to_string).collect();
    let env: BTreeMap<_, _> =
        command.env.iter().cloned().chain(profile.runtime.backend.confinement(&indices)).collect();
    match args.format {
        Format::Json => {
            let env_files: BTreeMap<_, _> = command.env_files.iter().cloned().collect();
            output::print_json(&json!({"argv": command.argv(), "env": env, "env_files": env_files}))?;
        }
        Format::Text => output::print_exact(for_shell(&command, &env)? + "\n")?,
    }
    Ok(Answer::Yes)
}

fn for_shell(command: &Command, env: &BTreeMap<String, String>) -> Result<String> {
    let mut words = Vec::new();
    for (name, value) in env {
        let value = if name.ends_with("PATH") {
            value.split(':').map(path).collect::<Result<Vec<_>>>()?.join(":")
        } else {
            word(value)?
        };
        words.push(format!("{name}={value}"));
    }
    for (name, file) in &command.env_files {
        words.push(format!("{name}=\"$(cat {})\"", path(file)?));
    }
    words.push(path(&command.program)?);
    for flag in &command.flags {
        let takes_path = flag
            .first()
            .and_then(|name| argv::lookup(name))
            .is_some_and(|(key, _)| key.setting().kind.file_role().is_some());
        for text in flag {
            words.push(if takes_path { path(text)? } else { word(text)? });
        }
    }
    Ok(words.join(" "))
}

/// A comma is safe, although `shlex` would quote it.
fn word(text: &str) -> Result<String> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./,:+@".contains(c));
    Ok(if is_plain { text.into() } else { shlex::try_quote(text)?.into_owned() })
}

/// Leaves a leading `~` outside the quotes, for the shell to expand.
fn path(text: &str) -> Result<String> {
    text.strip_prefix("~/").map_or_else(|| word(text), |rest| Ok(format!("~/{}", word(rest)?)))
}
