//! `fit --card NAME -- ARGS`: a llama-server command line, loaded as a fleet of one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};

use super::files::Headers;
use super::{MemoryReport, Variant};
use crate::config::{Edit, Facts, Fleet, Survey};
use crate::estimate::Ledger;
use crate::host::probe::runtime;
use crate::llama::{Backend, Build, Digest, Key, Meaning, argv};
use crate::ops::{EventSink, Loaded};

pub struct BareCommand {
    /// llama-server's arguments, with or without the program before them.
    pub words: Vec<String>,
    /// The machine's cards and RAM, with nothing running.
    pub hardware: Ledger,
    /// Without one, the usual one for the first card.
    pub backend: Option<Backend>,
    /// llama-server, or its saved `--help`.
    pub runtime: Option<PathBuf>,
}

pub(super) fn backend_of(command: &BareCommand) -> Result<Backend> {
    let backend = command.backend.or(command.hardware.gpus.first().map(|gpu| gpu.capacity.card.usual_backend()));
    backend.context("name each GPU with `--card`, such as `--card 3090`, or pass `--backend cpu`")
}

/// `known` has the headers that were read already.
pub(super) fn load(
    command: &BareCommand,
    set: &[Edit],
    combinations: Vec<Vec<Edit>>,
    known: BTreeMap<String, Arc<Digest>>,
    events: &dyn EventSink,
) -> Result<(Loaded, Vec<Variant>)> {
    let backend = backend_of(command)?;
    let build = command.runtime.as_deref().map(runtime::read_binary_or_help_file).transpose()?;
    let mut fleet = Fleet::of_command_line(checked_args(&command.words, build.as_ref(), events)?, backend);

    let mut asked = fleet.profiles[0].edited(set, build.as_ref());
    if let Some(alias) = asked.resolve(build.as_ref(), &[]).effective.text(Key::Alias) {
        asked.name = alias.into();
    }
    let mut headers = Headers::new(build.as_ref(), known, events);
    let mut read =
        |edits: &[Edit]| headers.read_for(&asked.edited(edits, build.as_ref())).map_err(|error| format!("{error:#}"));
    let variants = Vec::from_iter(combinations.into_iter().map(|edits| Variant { profile: read(&edits), edits }));
    // The grid's first model stands in for a command line that has none.
    let stand_in = variants.iter().find(|variant| variant.profile.is_ok()).unwrap_or(&variants[0]);
    let own = if stand_in.edits.is_empty() { None } else { read(&[]).ok() };
    fleet.profiles[0] = own.map_or_else(|| stand_in.profile.clone(), Ok).map_err(|cause| anyhow!(cause))?;
    let facts = Facts::of_command_line(&fleet.profiles[0], &command.hardware, build.clone(), headers.models);
    Ok((Loaded { fleet, facts }, variants))
}

fn checked_args<'a>(words: &'a [String], build: Option<&Build>, events: &dyn EventSink) -> Result<&'a [String]> {
    let args = match words {
        [program, rest @ ..] if !argv::looks_like_flag(program) => rest,
        _ => words,
    };
    for argument in argv::parse(args, build) {
        if let Meaning::Invalid(cause) = &argument.meaning {
            bail!("{cause}");
        }
        if build.is_some_and(|build| !build.has(&argument.flag)) {
            events.warning(format!("this build has no `{}`, and would refuse to start", argument.flag));
        }
    }
    Ok(args)
}

/// With nothing else to show, a command line that has no estimate is an error.
pub(super) fn remark_on(survey: &Survey, report: &MemoryReport, events: &dyn EventSink) -> Result<()> {
    let server = &survey.servers[0];
    if let Err(blocker) = &server.estimate {
        bail!("cannot estimate {}: {}", server.settings().text(Key::Model).unwrap_or_default(), blocker.message);
    }
    let may_shrink = server.settings().text(Key::Fit) != Some("off")
        && server.build.as_ref().ok().is_none_or(|build| build.supports(Key::Fit));
    if may_shrink && report.fits() == Some(false) {
        let note = "this is the server as asked for; with `--fit` on it may shrink its context or use the CPU instead";
        events.note(note.into());
    }
    Ok(())
}
