//! `fit --quants`: every quantization of a repository or a folder, judged before any is downloaded.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::{BareCommand, FitRequest, GridCell, bare};
use crate::base::{files, own_home};
use crate::check::solve::{SolvedKey, WhatIf};
use crate::config::{Edit, Survey};
use crate::estimate;
use crate::host::hub::{Account, Found, Hub, is_first_shard, is_model};
use crate::llama::{Digest, Key, Value, argv, is_remote, remote};
use crate::ops::models::{read_local, with_hub};
use crate::ops::{EventSink, Loaded};

/// As many as the Hub's own client downloads at once.
const HEADERS_AT_ONCE: usize = 8;
const MOST_FILES: usize = 200;

#[derive(Serialize)]
pub struct QuantsReport {
    /// Whether any fits at the given settings.
    pub fits: bool,
    pub source: String,
    /// The smallest first, and any that cannot be read last.
    pub quants: Vec<QuantRow>,
}

#[derive(Default, Serialize)]
pub struct QuantRow {
    /// As a profile's `model` would name it.
    pub model: String,
    pub bytes: Option<u64>,
    pub bits_per_weight: Option<f64>,
    /// At the given settings.
    #[serde(flatten)]
    pub verdict: GridCell,
    /// Each of these is the only setting that is changed, and is none if no value fits.
    pub longest_ctx_size: Option<u64>,
    pub fewest_n_cpu_moe: Option<u64>,
    pub is_mixture: bool,
}

pub(super) fn report(request: &FitRequest, command: &BareCommand, events: &dyn EventSink) -> Result<QuantsReport> {
    let words = command.words.split_first().filter(|(first, _)| !argv::looks_like_flag(first));
    let mut settings = argv::settings(&argv::parse(words.map_or(&command.words, |(_, rest)| rest), None));
    remote::fold(&mut settings);
    let source = settings.text(Key::Model).context("name a repository, as `hf:OWNER/REPO`, or a folder")?.to_owned();
    bare::backend_of(command)?;
    let headers = if is_remote(&source) { read_repository(&source, events)? } else { read_folder(&source)? };

    let mut quants = Vec::new();
    for (model, header) in headers {
        quants.push(match header {
            Ok(digest) if digest.role() != "model" => continue,
            Ok(digest) => judge(request, command, model, digest.into(), events)?,
            Err(error) => {
                QuantRow { model, verdict: GridCell::without_estimate(format!("{error:#}")), ..QuantRow::default() }
            }
        });
    }
    ensure!(!quants.is_empty(), "{source} has no GGUF file that is a whole model");
    quants.sort_by_key(|row| row.bytes.unwrap_or(u64::MAX));
    Ok(QuantsReport { fits: quants.iter().any(|row| row.verdict.fits == Some(true)), source, quants })
}

type NamedHeader = (String, Result<Digest>);

fn read_folder(folder: &str) -> Result<Vec<NamedHeader>> {
    if !Path::new(folder).is_dir() {
        bail!("{folder} is no folder; `--quants` takes one, or a repository as `hf:OWNER/REPO`");
    }
    let paths = files::all_under(folder.as_ref()).map(|path| path.display().to_string());
    let paths = Vec::from_iter(
        paths.filter(|it| it.ends_with(".gguf") && is_model(it) && is_first_shard(it)).take(MOST_FILES + 1),
    );
    ensure!(paths.len() <= MOST_FILES, "{folder} has more than {MOST_FILES} models; name a folder within it");
    Ok(paths.into_iter().map(|path| (path.clone(), read_local(&path))).collect())
}

fn read_repository(name: &str, events: &dyn EventSink) -> Result<Vec<NamedHeader>> {
    let models = with_hub(events, |hub| hub.find_all(name))?;
    ensure!(models.len() <= MOST_FILES, "{name} has more than {MOST_FILES} models; judge them one at a time");
    let (account, left) = (Account::from_environment(&own_home())?, Mutex::new(models.into_iter()));
    let next = || left.lock().unwrap_or_else(PoisonError::into_inner).next();
    let read_some = || {
        let hub = Hub::new(account.clone(), &|_| Ok(()));
        let read =
            |(name, files): (String, Result<Vec<Found>>)| (name, files.and_then(|mut files| hub.digest(&mut files)));
        Vec::from_iter(std::iter::from_fn(next).map(read))
    };
    Ok(std::thread::scope(|scope| {
        let readers = [(); HEADERS_AT_ONCE].map(|()| scope.spawn(read_some));
        readers
            .into_iter()
            .flat_map(|reader| reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    }))
}

fn judge(
    request: &FitRequest,
    command: &BareCommand,
    model: String,
    digest: Arc<Digest>,
    events: &dyn EventSink,
) -> Result<QuantRow> {
    let set = [request.set_as_edits()?, vec![Edit::set(Key::Model, Value::text(&model))]].concat();
    let known = BTreeMap::from([(model.clone(), digest.clone())]);
    let (Loaded { fleet, facts }, _) = bare::load(command, &set, vec![Vec::new()], known, events)?;
    let survey = Survey::new(&fleet, &facts);
    let (server, what_if) = (&survey.servers[0], WhatIf::of(&survey, &survey.servers[0]).ok());
    let best = |key: SolvedKey| {
        let solution = what_if.as_ref()?.solve(&[], &[key.into()]).ok()?;
        solution.edits.iter().rfind(|edit| edit.key == key.name())?.value.as_ref()?.as_int()?.try_into().ok()
    };
    let extent = server.with_workload(estimate::extent).ok().and_then(Result::ok);
    Ok(QuantRow {
        model,
        bytes: Some(digest.identity.bytes),
        bits_per_weight: digest.bits_per_weight(),
        verdict: GridCell::of(&survey, server, request)?,
        longest_ctx_size: best(SolvedKey::CtxSize),
        fewest_n_cpu_moe: best(SolvedKey::NCpuMoe),
        is_mixture: extent.is_some_and(|extent| extent.expert_layers > 0),
    })
}
