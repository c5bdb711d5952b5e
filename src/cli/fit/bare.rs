//! `fit --card NAME -- ARGS`: a llama-server command line, with no fleet.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::files::{self, Files};
use super::report::Report;
use super::retype::{self, Retype};
use super::target::Target;
use crate::base::units::parse_size;
use crate::check::solve::Subject;
use crate::cli::hf_flags::HfFlags;
use crate::cli::output;
use crate::cli::selection::profile_in;
use crate::config::DeclaredGpu;
use crate::config::edit::Edit;
use crate::estimate::cards::Card;
use crate::estimate::{Capacity, Ledger, Workload, cards};
use crate::host::probe::runtime;
use crate::llama::argv::Meaning;
use crate::llama::{Backend, Build, Key, Settings, argv};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "A bare command line")]
pub struct Args {
    /// One for each GPU: a name such as `3090` or `"A100 80GB"`, or a size such as `24GiB`
    #[arg(long, value_name = "NAME", value_parser = card)]
    card: Vec<Card>,
    /// llama-server, or its saved `--help`, for that build's defaults [default: the newest build's]
    #[arg(long, value_name = "FILE")]
    runtime: Option<PathBuf>,
    /// What llama-server was built for [default: the usual one for the card]
    #[arg(long, value_enum)]
    backend: Option<Backend>,
    /// The machine's RAM, to have it checked too
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    ram: Option<u64>,
    /// What a desktop or other programs hold of the first card [default: 0]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    other_use: Option<u64>,
    /// What to leave free on each card [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    headroom: Option<u64>,
    #[command(flatten)]
    on_hub: HfFlags,
    /// llama-server's arguments
    #[arg(last = true, value_name = "ARGS")]
    command: Vec<String>,
}

impl Args {
    pub fn is_given(&self) -> bool {
        !self.command.is_empty()
    }

    /// A model among the names becomes `-m NAME`, and `-hf` joins the command line.
    pub fn take_model(&mut self, names: &mut Vec<String>) -> Result<()> {
        let is_model = |name: &String| {
            profile_in(name).is_none() && (name.contains([':', '/']) || name.to_lowercase().ends_with(".gguf"))
        };
        let mut words = self.on_hub.words();
        if words.is_empty() && matches!(names.as_slice(), [name] if is_model(name)) {
            words = vec!["-m".into(), names.remove(0)];
        }
        let after_program = usize::from(self.command.first().is_some_and(|word| !argv::looks_like_flag(word)));
        self.command.splice(after_program..after_program, words);
        ensure!(
            names.is_empty() || !(self.is_given() || names.iter().any(is_model)),
            "name either profiles, or one model with `--card`"
        );
        let has_sizes = self.ram.or(self.other_use).or(self.headroom).is_some();
        ensure!(
            self.is_given()
                || !(has_sizes || !self.card.is_empty() || self.runtime.is_some() || self.backend.is_some()),
            "`--card` and its options judge a model or a command line: `fleet fit MODEL --card 3090`, or \
             `fleet fit --card 3090 -- ARGS`"
        );
        Ok(())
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

fn card(name: &str) -> Result<Card, cards::CardError> {
    cards::find(name).or_else(|error| parse_size(name).map(Card::of_memory).map_err(|_| error))
}

pub fn with_target<T>(
    args: &Args,
    retypes: &[Retype],
    set: Vec<Edit>,
    act: impl FnOnce(&Target) -> Result<T>,
) -> Result<T> {
    let backend = args.backend.or(args.card.first().map(|card| card.usual_backend));
    let backend = backend.context("name each GPU with `--card`, such as `--card 3090`, or pass `--backend cpu`")?;
    let build = args.runtime.as_deref().map(runtime::read_binary_or_help_file).transpose()?;
    let mut settings = settings(&args.command, build.as_ref())?;
    set.iter().for_each(|edit| edit.apply(&mut settings));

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
    let subject = Subject::of_command_line(workload, args.ledger());
    subject.estimate(&set).map_err(|cause| anyhow!("cannot estimate {file}: {cause}"))?;
    let name = settings.text(Key::Alias).unwrap_or("server").to_owned();
    act(&Target { subject, name, host: None, is_running: true, build: build.as_ref(), fixed: set })
}

pub fn report(target: &Target) -> Result<Report> {
    let report = target.report(&[])?;
    let may_shrink = target.subject.settings(&target.fixed).text(Key::Fit) != Some("off")
        && target.build.is_none_or(|build| build.supports(Key::Fit));
    if may_shrink && report.fits() == Some(false) {
        output::note(
            "this is the server as asked for; with `--fit` on it may shrink its context or use the CPU instead",
        );
    }
    Ok(report)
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
