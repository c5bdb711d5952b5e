use anyhow::Result;

use super::{Format, Globals, SelectionArgs, Terminal, output};
use crate::llama::argv;
use crate::ops::Answer;
use crate::ops::command::{CommandReport, command};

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
    let scope = globals.scope(&SelectionArgs { names: vec![args.name], ..SelectionArgs::default() });
    let Some(report) = command(&scope, &Terminal::default())? else { return Ok(Answer::No) };
    match args.format {
        Format::Json => output::print_json(&report)?,
        Format::Text => output::print_exact(for_shell(&report)? + "\n")?,
    }
    Ok(Answer::Yes)
}

fn for_shell(CommandReport { env, command, .. }: &CommandReport) -> Result<String> {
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
    words.extend(command.start().split_off(1));
    for flag in &command.flags {
        let setting = flag.first().and_then(|name| argv::lookup(name));
        let takes_path = setting.is_some_and(|(key, _)| key.names_file());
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
