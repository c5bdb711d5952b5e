//! `fit --card NAME -- ARGS`: a llama-server command line, with no fleet.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::files::{self, Files};
use super::report::{HostReport, Report, ServerReport};
use super::retype::{self, Retype};
use crate::cli::output;
use crate::config::DeclaredGpu;
use crate::facts::cards::{self, Card};
use crate::facts::runtime;
use crate::llama::argv::{self, Meaning};
use crate::llama::{Backend, Build, Key, Settings};
use crate::memory::{self, Capacity, Ledger, Workload};
use crate::units::parse_size;

#[derive(clap::Args)]
#[group(id = "bare")]
#[command(next_help_heading = "A bare command line")]
pub struct Args {
    /// One for each GPU: a name such as `3090` or `"A100 80GB"`, or a size such as `24GiB`
    #[arg(long, value_name = "NAME", value_parser = card, requires = "command")]
    card: Vec<Card>,
    /// llama-server, or its saved `--help`, for that build's defaults [default: the newest build's]
    #[arg(long, value_name = "FILE", requires = "command")]
    runtime: Option<PathBuf>,
    /// What llama-server was built for [default: the usual one for the card]
    #[arg(long, value_enum, requires = "command")]
    backend: Option<Backend>,
    /// The machine's RAM, to have it checked too
    #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "command")]
    ram: Option<u64>,
    /// What a desktop or other programs hold of the first card [default: 0]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "command")]
    other_use: Option<u64>,
    /// What to leave free on each card [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "command")]
    headroom: Option<u64>,
    /// llama-server's arguments
    #[arg(last = true, value_name = "ARGS", conflicts_with_all = ["names", "hosts", "tags", "set"])]
    command: Vec<String>,
}

impl Args {
    pub fn is_given(&self) -> bool {
        !self.command.is_empty()
    }

    fn ledger(&self) -> Ledger {
        let capacities = self.card.iter().enumerate().map(|(index, card)| Capacity {
            card: card.clone(),
            other_use: self.other_use.filter(|_| index == 0).unwrap_or(0),
            headroom: self.headroom.unwrap_or(DeclaredGpu::DEFAULT_HEADROOM),
        });
        Ledger::new(capacities, self.ram)
    }
}

fn card(name: &str) -> Result<Card, cards::Error> {
    cards::find(name).or_else(|error| parse_size(name).map(Card::of_memory).map_err(|_| error))
}

pub fn report(args: &Args, retypes: &[Retype]) -> Result<Report> {
    let backend = args.backend.or(args.card.first().map(|card| card.usual_backend));
    let backend = backend.context("name each GPU with `--card`, such as `--card 3090`, or pass `--backend cpu`")?;
    let build = args.runtime.as_deref().map(runtime::read_binary_or_help_file).transpose()?;
    let settings = settings(&args.command, build.as_ref())?;

    let Files { name: file, model, draft, projector, loras } = files::read(&settings)?;
    let (model, cards) = (retype::apply(&model, retypes), Vec::from_iter(&args.card));
    let workload = Workload {
        build: build.as_ref(),
        backend,
        draft: draft.as_ref(),
        projector: projector.as_ref(),
        loras: &Vec::from_iter(&loras),
        ..Workload::new(&settings, &model, &cards)
    };
    let estimate = memory::estimate(&workload).with_context(|| format!("cannot estimate {file}"))?;

    let name = settings.text(Key::Alias).unwrap_or("server").to_owned();
    let gpus = Vec::from_iter(0..cards.len());
    let mut ledger = args.ledger();
    let fits = ledger.has_room_for(&estimate, &gpus);
    let advice = if fits { Vec::new() } else { memory::advise(&workload, &ledger, &gpus, &|_| false) };
    if !fits && settings.text(Key::Fit) != Some("off") && build.as_ref().is_none_or(|build| build.supports(Key::Fit)) {
        output::note(
            "this is the server as asked for; with `--fit` on it may shrink its context or use the CPU instead",
        );
    }
    ledger.charge(&name, &estimate, &gpus);
    let server = ServerReport { name, is_running: true, gpus, estimate, fits, advice };
    Ok(Report { hosts: vec![HostReport { name: None, ledger, servers: vec![server] }], unknown: Vec::new() })
}

fn settings(command: &[String], build: Option<&Build>) -> Result<Settings> {
    let words = match command {
        [program, rest @ ..] if !argv::looks_like_flag(program) => rest,
        _ => command,
    };
    let arguments = argv::parse(words, build);
    for argument in &arguments {
        if let Meaning::Invalid(cause) = &argument.meaning {
            bail!("{cause}");
        }
        if build.is_some_and(|build| !build.has(&argument.flag)) {
            output::warning(format_args!("this build has no `{}`, and would refuse to start", argument.flag));
        }
    }
    Ok(argv::settings(&arguments))
}
