//! `fleet import`: profiles from what runs the servers today.

mod destination;
mod disk;
mod placing;
mod report;
mod runtimes;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use self::destination::Destination;
use self::disk::Disk;
use self::placing::Status;
use super::hosts::{self, Hosts};
use super::output::{self, Format};
use super::selection::Selection;
use super::{Answer, Globals};
use crate::config::check_name;
use crate::deploy::{Request, RunningServer};
use crate::import;
use crate::import::Reading;
use crate::ops::rollout::{Presence, Session};

/// Make profiles of the scripts, units and other files that run your servers today
///
/// It reads env files, shell scripts, systemd units, llama-swap's YAML, llama-server's presets and Compose files, and runs none
/// of them. It starts a fleet if there is none, overwrites no profile, and reports whatever it leaves behind.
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
    let mut destination = Destination::open(globals, args.host.as_deref())?;
    let mut readings = read(globals, &args, &destination).await?;
    let mut servers: Vec<_> = readings.iter_mut().flat_map(|reading| &mut reading.servers).collect();
    match (servers.as_mut_slice(), &args.name) {
        ([only], Some(name)) => only.name.clone_from(name),
        ([_, _, ..], Some(_)) => {
            let names: Vec<&str> = servers.iter().map(|found| found.name.as_str()).collect();
            bail!(
                "`--name` is for one server, and these are several: {}; import them without it, and rename their files",
                names.join(", ")
            );
        }
        _ => {}
    }

    let outcome = placing::place(readings, &mut destination)?;
    if !args.dry_run {
        destination.write(outcome.new_files())?;
    }
    match args.format {
        Format::Json => output::print_json(&report::json(&outcome, &destination, args.dry_run))?,
        Format::Text => output::print(report::text(&outcome, &destination, args.dry_run, globals.fleet.as_deref()))?,
    }
    let is_blocked = outcome.profiles().any(|profile| profile.status == Status::Exists);
    Ok((outcome.profiles().next().is_some() && !is_blocked).into())
}

async fn read(globals: &Globals, args: &Args, destination: &Destination) -> Result<Vec<Reading>> {
    if args.running {
        let processes = running(globals, destination).await?;
        if processes.is_empty() {
            output::note(format_args!(
                "no llama-server runs on {}, other than those that a fleet started",
                destination.host
            ));
        }
        return Ok(processes.iter().map(|process| import::read_process(&Disk, process)).collect::<Result<_, _>>()?);
    } else if args.command.is_empty() {
        return Ok(import::read_files(&Disk, &disk::inputs(&args.files)?)?);
    }
    let here = std::env::current_dir().context("cannot tell the current folder")?;
    Ok(vec![import::read_command(&Disk, &args.command, &here.to_string_lossy())?])
}

async fn running(globals: &Globals, destination: &Destination) -> Result<Vec<RunningServer>> {
    if destination.is_new() {
        ensure!(
            cfg!(target_os = "linux"),
            "`--running` reads Linux's /proc; paste the command after `fleet import --` instead"
        );
        return Ok(crate::host::agent::running_servers());
    }
    let selection = Selection { hosts: vec![destination.host.clone()], ..Selection::default() };
    let target = Hosts::load(globals)?.targets(&selection)?.pop().context("the fleet has no such host")?;
    hosts::on(&target, async { Session::open(&target, Presence::Install).await?.ask(&Request::Running).await }).await
}
