//! `fleet init`: a first fleet, from what a machine already has.

mod choose;
mod draft;
pub mod fresh;
mod report;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use self::draft::Draft;
use super::output::{self, Format};
use super::{Answer, Globals};
use crate::config::facts::{Access, Lock};
use crate::config::{Manager, Site, check_word, is_host_path};
use crate::deploy::{Discovery, DiscoveryQuery, Request};
use crate::ops::rollout::{Presence, Session, Target};

/// Start a fleet from a machine's cards, RAM, llama-server and GGUF files
///
/// It writes fleet.yaml, a profile for each of a few models, the lock and the schemas. Nothing is overwritten or started.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet init
  fleet init --bin ~/llama.cpp/build/bin/llama-server --models /srv/models
  fleet init --ssh op@den
  fleet init --ssh op@den --env LD_LIBRARY_PATH=/opt/cuda/lib64")]
pub struct Args {
    /// Look at this machine instead: an alias, `user@host` or `ssh://user@host:port`
    #[arg(long, value_name = "HOST", value_parser = destination)]
    ssh: Option<String>,
    /// One more argument for `ssh`; may be repeated
    #[arg(long, value_name = "ARG", requires = "ssh", allow_hyphen_values = true)]
    ssh_arg: Vec<String>,
    /// llama-server, or its folder [default: on PATH, or where it is usually built]
    #[arg(long, value_name = "PATH")]
    bin: Option<String>,
    /// A variable that llama-server needs, such as LD_LIBRARY_PATH; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// A folder of GGUF files, or one file; may be repeated [default: the usual folders and caches]
    #[arg(long, value_name = "DIR")]
    models: Vec<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let folder = fresh::folder(globals.fleet.as_deref())?;
    // Later commands start these at the fleet's folder, and not here.
    let anchored = |word: &String| if Path::new(word).is_file() { absolute(word) } else { Ok(word.clone()) };
    let ssh_args = args.ssh_arg.iter().map(anchored).collect::<Result<Vec<_>>>()?;
    let found = discover(&args, &ssh_args).await?;
    let draft = Draft { folder, ssh: args.ssh, ssh_args, found };
    let choice = choose::profiles(&draft)?;

    let texts = draft.texts(&choice.profiles);
    fresh::write(&draft.folder, &texts)?;
    draft.lock(&choice.profiles).write(&draft.folder)?;

    let written: Vec<PathBuf> = texts.into_iter().map(|(path, _)| path).chain([Lock::path(&draft.folder)]).collect();
    report::warnings(&draft, &choice).iter().for_each(output::warning);
    let next = report::next_steps(&draft, &choice, globals.fleet.as_deref());
    match args.format {
        Format::Json => output::print_json(&report::json(&draft, &choice, &written, &next))?,
        Format::Text => output::print(report::text(&draft, &choice, &next))?,
    }
    Ok(Answer::Yes)
}

async fn discover(args: &Args, ssh_args: &[String]) -> Result<Discovery> {
    let on_host = |path: &String| match &args.ssh {
        _ if is_host_path(path) => Ok(path.clone()),
        Some(host) => bail!("`{path}` is relative, which means nothing on {host}; start it with `/` or a quoted `~/`"),
        None => absolute(path),
    };
    let is_name = |bin: &String| !bin.contains('/') && (args.ssh.is_some() || !Path::new(bin).exists());
    let bin = args.bin.as_ref().map(|bin| if is_name(bin) { Ok(bin.clone()) } else { on_host(bin) }).transpose()?;
    let models = args.models.iter().map(on_host).collect::<Result<_>>()?;
    let env = args.env.iter().cloned().collect();

    let site =
        Site { fleet: "default".into(), manager: Manager::None, state_dir: Manager::None.default_state_dir("default") };
    let name = args.ssh.clone().unwrap_or_else(|| "this machine".into());
    let access = Access { ssh: args.ssh.clone(), ssh_args: ssh_args.to_vec(), agent: None, site: site.clone() };
    let target = Target { name, access, site: site.clone(), folder: ".".into(), other_machine: None };
    let system_state_dir = Manager::System.default_state_dir(&site.fleet);
    let ask = async {
        let mut session = Session::open(&target, Presence::Install).await?;
        session.ask(&Request::Discover(DiscoveryQuery { site, system_state_dir, bin, env, models })).await
    };
    if args.ssh.is_some() { super::hosts::on(&target, ask).await } else { ask.await }
}

fn destination(text: &str) -> Result<String, &'static str> {
    check_word(text).map(|()| text.into()).map_err(|_| "name one machine; options for ssh go in `--ssh-arg`")
}

fn variable(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).context("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn absolute(path: &str) -> Result<String> {
    Ok(std::path::absolute(path).with_context(|| format!("`{path}` is not a path"))?.display().to_string())
}
