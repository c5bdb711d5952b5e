//! `fleet import`: profiles from what runs the servers today.

pub(super) mod text;

use std::path::PathBuf;

use anyhow::Result;

use super::{Format, Globals, Terminal};
use crate::config::check_name;
use crate::ops::Answer;
use crate::ops::import::{ImportRequest, ImportSource, import};

/// Make profiles of the scripts, units and other files that run your servers today
///
/// It reads env files, shell scripts, systemd units, llama-swap's YAML, llama-server's presets, Compose files and Kubernetes
/// manifests, and runs none of them. It starts a fleet if there is none, overwrites no profile, and reports whatever it leaves behind.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
#[command(override_usage = "fleet import [OPTIONS] <FILE>...
       fleet import [OPTIONS] -- <COMMAND>...
       fleet import [OPTIONS] --running")]
#[command(after_help = "Examples:
  fleet import start.sh coder.env
  fleet import /etc/systemd/system/llama.service --dry-run
  fleet import --name chat -- llama-server -m /srv/models/chat.gguf -c 32768
  fleet import --running --host den")]
pub struct Args {
    /// Files, or folders of them; `-` is standard input
    #[arg(group = "source", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A command line that starts llama-server
    #[arg(group = "source", last = true, value_name = "COMMAND")]
    command: Vec<String>,
    /// The servers that run on the host now
    #[arg(group = "source", long)]
    running: bool,
    /// The host that the servers belong to [default: the only one, or the fleet's default]
    #[arg(long)]
    host: Option<String>,
    /// The profile's name, when there is one server [default: from its file, section or model]
    #[arg(long, value_parser = profile_name)]
    name: Option<String>,
    /// Show the profiles, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

fn profile_name(name: &str) -> Result<String, String> {
    check_name(name).map(|()| name.into()).map_err(|expected| format!("use {expected}"))
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let source = match (args.running, args.command.is_empty()) {
        (true, _) => ImportSource::Running,
        (false, true) => ImportSource::Files(args.files),
        (false, false) => ImportSource::Command(args.command),
    };
    let folder = globals.fleet.clone();
    let request = ImportRequest { folder, source, host: args.host, name: args.name, is_dry_run: args.dry_run };
    let report = import(&request, &Terminal::default()).await?;
    args.format.print(&report, text::report)?;
    Ok(report.answer())
}
