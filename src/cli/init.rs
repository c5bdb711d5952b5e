//! `fleet init`: a first fleet, from what a machine already has.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::terminal::Terminal;
use super::{BOLD, DIM, Format, GOOD, Globals, output, paint, table};
use crate::base::{count, printable, show_mib};
use crate::config::check_word;
use crate::import::init::{ChosenModels, LeftOutModel, tokens};
use crate::ops::Answer;
use crate::ops::init::{InitReport, InitRequest, init};

const LEFT_OUT_SHOWN: usize = 5;

/// Start a fleet from a machine's cards, RAM, llama-server and GGUF files
///
/// It writes fleet.yaml, a profile for each of a few models, the lock and the schemas. Nothing is overwritten or started.
/// Where there is a fleet already, `--ssh` adds a host to it.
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
    /// Import the servers that run there, in the place of new profiles [default: ask, on a terminal]
    #[arg(long)]
    import: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let Args { ssh, ssh_arg: ssh_args, bin, env, models, import, format } = args;
    let imports = (import || !std::io::stdin().is_terminal()).then_some(import);
    let request = InitRequest { folder: globals.fleet.clone(), ssh, ssh_args, bin, env, models, imports };
    let report = init(&request, &Terminal::default()).await?;
    report.warnings.iter().for_each(output::warning);
    format.print(&report, |report| {
        let next = (!report.next.is_empty()).then(|| output::next_steps(&report.next));
        let imported = report.imported.as_ref().map(super::import::text::report);
        [found(report), written(report)].into_iter().chain(next).chain(imported).join("\n")
    })?;
    Ok(Answer::Yes)
}

fn found(InitReport { host, runtime, .. }: &InitReport) -> String {
    let row = |label: &str, text: &str| vec![format!("  {}", paint(DIM, label)), printable(text)];
    let mut rows = Vec::new();
    for gpu in &host.gpus {
        rows.push(row("card", &format!("{}, {}", gpu.name, show_mib(gpu.total_mib))));
    }
    rows.extend(host.gpus.is_empty().then(|| row("card", "none")));
    rows.push(row("RAM", &show_mib(host.ram_mib.unwrap_or(0))));
    rows.push(row("systemd", host.systemd.name()));
    let runtime = runtime.as_ref().map(|runtime| format!("{} ({})", runtime.bin, runtime.backend.name()));
    rows.push(row("runtime", runtime.as_deref().unwrap_or("none")));
    format!("{}\n{}", paint(BOLD, &host.name), table(&rows, &[]))
}

fn written(report: &InitReport) -> String {
    let ChosenModels { profiles, left_out } = &report.chosen;
    let mut rows = Vec::new();
    for profile in profiles {
        let state = if profile.is_running { paint(GOOD, "will run") } else { paint(DIM, "stopped") };
        let keys: Vec<&str> = profile.more.iter().map(|entry| entry.key.as_str()).collect();
        let more = if keys.is_empty() { String::new() } else { format!(", with {}", keys.join(", ")) };
        let settings = format!("port {}, context {}{more}", profile.port, tokens(profile.context));
        rows.push(vec![format!("  {}", profile.name), state, settings]);
    }
    let (file, profiles) = (printable(&report.files[0]), count(profiles.len(), "profile"));
    let wrote = if report.has_joined { format!("Added {} to", report.host.name) } else { "Wrote".into() };
    let mut text = format!("{wrote} {file}, with its lock and {profiles}\n{}", table(&rows, &[]));
    if !left_out.is_empty() {
        text += &format!("\nLeft out {}\n", count(left_out.len(), "model"));
    }
    for LeftOutModel { model, reason } in left_out.iter().take(LEFT_OUT_SHOWN) {
        text += &output::wrap(&printable(&format!("{model}: {reason}")), output::width(), 2);
    }
    if left_out.len() > LEFT_OUT_SHOWN {
        text += &format!("  and {} more\n", left_out.len() - LEFT_OUT_SHOWN);
    }
    text
}

fn destination(text: &str) -> Result<String, &'static str> {
    check_word(text).map(|()| text.into()).map_err(|_| "name one machine; options for ssh go in `--ssh-arg`")
}

fn variable(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).context("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
