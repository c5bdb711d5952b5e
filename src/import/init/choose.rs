//! Which models get a profile, and with what settings. Lint judges each candidate, so what is written passes it.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use itertools::Itertools;
use serde::Serialize;

use super::draft::{EXAMPLE_MODEL, FirstFleet, FirstProfile};
use crate::check::lint::{self, Finding, Severity};
use crate::check::solve::{SolvedKey, WhatIf};
use crate::config::{Entry, Survey, Yaml, name_from};
use crate::import::layout::unused_name;
use crate::llama::{Digest, ModelTrait};

const MOST_PROFILES: usize = 6;
/// The longest is enough for most uses, and leaves a card room for more.
const CONTEXTS: [u64; 4] = [32_768, 16_384, 8192, 4096];
/// Ways to move part of a model to RAM, the one that costs less speed first.
const SPILLS: [SolvedKey; 2] = [SolvedKey::NCpuMoe, SolvedKey::NGpuLayers];
const SPILLED_CONTEXT: u64 = 8192;
/// An encoder computes a whole text in one batch, whose memory grows with its square.
const ENCODER_CONTEXT: u64 = 2048;
const RANK_POOLING: u64 = 4;
/// No setting cures this.
const TOLERATED: &str = "guessed-estimate";

#[derive(Serialize)]
pub struct ChosenModels {
    /// The first one runs.
    pub profiles: Vec<FirstProfile>,
    pub left_out: Vec<LeftOutModel>,
}

#[derive(Serialize)]
pub struct LeftOutModel {
    pub model: String,
    pub reason: String,
}

pub fn choose_models(draft: &FirstFleet) -> Result<ChosenModels> {
    check_fleet_file(draft)?;
    let (mut fitting, mut left_out) = (Vec::new(), Vec::new());
    let servable = draft.facts().models.iter().filter(|(_, digest)| is_servable(digest) && !draft.imports);
    for (path, digest) in servable.unique_by(|(_, digest)| &digest.identity) {
        match first_that_fits(draft, path, digest) {
            Ok(profile) => fitting.push((rank(draft, &profile, digest), profile)),
            Err(reason) => left_out.push(LeftOutModel { model: path.clone(), reason }),
        }
    }
    fitting.sort_by_key(|(rank, _)| *rank);

    let (mut profiles, mut ports) = (Vec::<FirstProfile>::new(), draft.found.free_ports.iter().take(MOST_PROFILES));
    for (_, profile) in fitting {
        let Some(&port) = ports.next() else {
            let reason = format!("it fits, but {MOST_PROFILES} profiles are enough to start with");
            left_out.push(LeftOutModel { model: profile.model, reason });
            continue;
        };
        let name = unused_name(&profile.name, |name| profiles.iter().any(|earlier| earlier.name == name));
        profiles.push(FirstProfile { name, port, is_running: profiles.is_empty(), ..profile });
    }
    Ok(ChosenModels { profiles, left_out })
}

/// A fault in `fleet.yaml` comes from a flag, and would count against every model. Some show only once there is a profile.
fn check_fleet_file(draft: &FirstFleet) -> Result<()> {
    let findings =
        surveyed(draft, &FirstProfile::new("any".into(), EXAMPLE_MODEL, SPILLED_CONTEXT), lint::lint).findings;
    let is_fault =
        |finding: &&Finding| finding.severity != Severity::Note && finding.span.source.name.ends_with("fleet.yaml");
    findings.iter().find(is_fault).map_or(Ok(()), |fault| bail!("{}; {}", fault.message, fault.help))
}

/// llama.cpp's own `models` folder holds vocabularies, which have no tensors.
fn is_servable(digest: &Digest) -> bool {
    digest.role() == "model" && !digest.tensors.is_empty() && !digest.has_trait(ModelTrait::DraftOnly)
}

/// Chat models first: the largest that the cards hold whole, and otherwise the smallest, which is the fastest.
fn rank(draft: &FirstFleet, profile: &FirstProfile, digest: &Digest) -> (bool, Reverse<u64>, u64) {
    let is_spilled = profile.more.iter().any(|entry| SPILLS.iter().any(|key| key.name() == entry.key));
    let on_cards = if draft.uses_cards() && !is_spilled { digest.identity.bytes } else { 0 };
    (is_encoder(digest), Reverse(on_cards), digest.identity.bytes)
}

fn is_encoder(digest: &Digest) -> bool {
    digest.pooling_type().is_some_and(|pooling| pooling > 0) || digest.count("attention.causal") == Some(0)
}

/// The longest context that fits whole or, failing that, the least that must move to RAM.
fn first_that_fits(draft: &FirstFleet, path: &str, digest: &Digest) -> Result<FirstProfile, String> {
    let profile = |context: u64| {
        FirstProfile::new(name_from(path), path, context.min(digest.trained_context().unwrap_or(context)))
    };
    if is_encoder(digest) {
        let service = if digest.pooling_type() == Some(RANK_POOLING) { "reranking" } else { "embeddings" };
        let mut encoder = profile(ENCODER_CONTEXT);
        encoder.more.push(Entry::new(service, Yaml::bare(true)));
        encoder.more.extend(["batch_size", "ubatch_size"].map(|key| Entry::new(key, Yaml::bare(encoder.context))));
        return passed(draft, encoder);
    }
    let spills = SPILLS.into_iter().filter_map(|key| spilled(draft, profile(SPILLED_CONTEXT), key));
    let mut reason = String::new();
    for candidate in CONTEXTS.into_iter().map(profile).chain(spills) {
        match passed(draft, candidate) {
            Ok(profile) => return Ok(profile),
            Err(objection) => reason = objection,
        }
    }
    Err(reason)
}

fn spilled(draft: &FirstFleet, mut profile: FirstProfile, key: SolvedKey) -> Option<FirstProfile> {
    let solve = |survey: &Survey| WhatIf::of(survey, survey.servers.first()?).ok()?.solve(&[], &[key.into()]).ok();
    let value = surveyed(draft, &profile, solve)?.edits.pop()?.value?;
    let why = "the cards cannot hold it all, so part is in RAM";
    profile.more.push(Entry::new(key.name(), Yaml::from(&value)).remark(why));
    Some(profile)
}

/// The profile if lint has nothing against it when it runs alone, and otherwise the gravest objection.
fn passed(draft: &FirstFleet, mut profile: FirstProfile) -> Result<FirstProfile, String> {
    let objection = |profile: &FirstProfile| {
        let findings = surveyed(draft, profile, lint::lint).findings.into_iter();
        let objections = findings.filter(|finding| finding.severity != Severity::Note && finding.rule != TOLERATED);
        objections.min_by_key(|finding| finding.severity != Severity::Error)
    };
    let mut found = objection(&profile);
    if found.as_ref().is_some_and(|finding| finding.rule == "ram-outgrown") {
        profile.more.push(Entry::new("ctx_checkpoints", Yaml::bare(2)).remark("more could outgrow the RAM"));
        found = objection(&profile);
    }
    found.map_or(Ok(profile), |finding| Err(finding.message))
}

fn surveyed<T>(draft: &FirstFleet, profile: &FirstProfile, ask: impl FnOnce(&Survey) -> T) -> T {
    let fleet = draft.read(std::slice::from_ref(profile));
    ask(&Survey::new(&fleet, &draft.known(&fleet)))
}
