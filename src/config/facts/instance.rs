//! A profile joined with the facts about its runtime and cards. Lint, estimate, unit and plan all start here.

use std::sync::Arc;

use itertools::Itertools;

use super::Facts;
use crate::base::count;
use crate::base::secret::hide_by_look;
use crate::config::{EnvValue, Profile, Resolved, Span};
use crate::estimate::{Capacity, cards};
use crate::llama::{Backend, Build, Digest, Key, Settings};

/// Why a fact is not to be had.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}; {cure}")]
pub struct Blocker {
    pub kind: BlockerKind,
    pub span: Span,
    pub message: String,
    pub cure: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockerKind {
    /// The YAML may be right, and `fleet lock` would tell.
    Unknown,
    /// The YAML is wrong.
    Fault,
    /// It follows from a problem that is reported in its own right.
    Reported,
}

impl Blocker {
    pub fn unknown(span: &Span, message: impl Into<String>, cure: impl Into<String>) -> Blocker {
        // It may name a URL, and is shown in many places.
        let (message, cure) = (hide_by_look(&message.into()), hide_by_look(&cure.into()));
        Blocker { kind: BlockerKind::Unknown, span: span.clone(), message, cure }
    }

    pub fn fault(span: &Span, message: impl Into<String>, cure: impl Into<String>) -> Blocker {
        Blocker { kind: BlockerKind::Fault, ..Blocker::unknown(span, message, cure) }
    }

    pub fn reported(span: &Span, message: impl Into<String>) -> Blocker {
        Blocker { kind: BlockerKind::Reported, ..Blocker::unknown(span, message, "correct what `fleet lint` reports") }
    }
}

#[derive(Clone)]
pub struct Instance<'a> {
    pub profile: &'a Profile,
    pub facts: &'a Facts,
    pub build: Result<Arc<Build>, Blocker>,
    /// The indices of the cards that it uses, in its order.
    pub gpus: Result<Vec<usize>, Blocker>,
    pub resolved: Resolved,
}

impl<'a> Instance<'a> {
    pub fn new(profile: &'a Profile, facts: &'a Facts) -> Instance<'a> {
        let build = facts.build(&profile.host, &profile.runtime);
        let host_gpus = facts.host(&profile.host).gpus.as_deref();
        let gpus = indices(profile, host_gpus);
        // Cards that are chosen but not known are taken to be alike.
        let size = |&index: &usize| host_gpus.ok().and_then(|gpus| gpus.get(index)).map_or(0, |gpu| gpu.card.total);
        let sizes: Vec<u64> = gpus.iter().flatten().map(size).collect();
        let resolved = profile.resolve(build.as_deref().ok(), &sizes);
        Instance { profile, facts, build, gpus, resolved }
    }

    pub fn name(&self) -> &'a str {
        &self.profile.name
    }

    pub fn runtime_facts(&self) -> Option<&'a super::RuntimeFacts> {
        self.facts.runtime(&self.profile.host, &self.profile.runtime)
    }

    /// Everything that the server acts on.
    pub fn settings(&self) -> &Settings {
        &self.resolved.effective
    }

    /// The port that clients reach it on. Behind a gateway that has an address, it need not have one.
    pub fn own_port(&self) -> Option<u16> {
        let is_optional = self.profile.is_behind_gateway && self.profile.host.gateway_address().is_some();
        let port =
            self.settings().int(Key::Port).filter(|_| !is_optional || self.resolved.origins.contains_key(&Key::Port));
        port.map(|port| port as u16)
    }

    pub fn listens_on_low_port(&self) -> bool {
        !self.profile.is_behind_gateway && self.own_port().is_some_and(|port| (1..1024).contains(&port))
    }

    /// Whether its own port asks for a key, whichever way the profile says so.
    pub fn has_keys(&self) -> bool {
        let is_set = |name| self.profile.env.get(name).is_some_and(|key| *key != EnvValue::Text(String::new()));
        self.settings().has(Key::ApiKeyFile)
            || self.settings().text(Key::ApiKey).is_some_and(|key| !key.is_empty())
            || is_set("LLAMA_API_KEY")
    }

    /// llama-server splits `--alias` at commas. There is always at least one.
    pub fn aliases(&self) -> Vec<&str> {
        let written = self.settings().text(Key::Alias).unwrap_or_default().split(',').map(str::trim);
        let aliases = written.filter(|alias| !alias.is_empty()).unique().collect_vec();
        if aliases.is_empty() { vec![self.name()] } else { aliases }
    }

    /// The place that set a setting, or the profile's start for a default.
    pub fn place(&self, key: Key) -> &'a Span {
        self.profile.place_of_setting(key, &self.resolved).unwrap_or(self.profile.start())
    }

    /// The cards that it uses, in its order.
    pub fn cards(&self) -> Result<Vec<&'a Capacity>, Blocker> {
        let of_host = self.facts.host(&self.profile.host).gpus.as_ref();
        let indices = self.gpus.as_ref().map_err(Blocker::clone)?;
        indices.iter().map(|&index| of_host.map(|gpus| &gpus[index]).map_err(Blocker::clone)).collect()
    }

    pub fn model(&self) -> Result<&'a Digest, Blocker> {
        self.digest(Key::Model)?.ok_or_else(|| Blocker::reported(self.profile.start(), "the profile has no model"))
    }

    /// The digest of the file that a setting names, or `None` if it is not set.
    pub fn digest(&self, key: Key) -> Result<Option<&'a Digest>, Blocker> {
        Ok(self.digests(key)?.first().copied())
    }

    pub fn digests(&self, key: Key) -> Result<Vec<&'a Digest>, Blocker> {
        let paths = self.settings().files().filter(|(named_by, ..)| *named_by == key);
        paths.map(|(_, _, path)| self.facts.model(&self.profile.host, path, self.place(key))).collect()
    }
}

fn indices(profile: &Profile, of_host: Result<&[Capacity], &Blocker>) -> Result<Vec<usize>, Blocker> {
    let (host, runtime) = (&profile.host.name, &profile.runtime);
    match (&profile.gpus, of_host) {
        _ if runtime.backend == Backend::Cpu => Ok(Vec::new()),
        (Some(chosen), Ok(gpus)) if let Some(position) = chosen.iter().position(|&index| index >= gpus.len()) => {
            let message = format!("there is no card {}: {host} has {}", chosen[position], count(gpus.len(), "card"));
            let cure = "cards are numbered from 0, in the host's order";
            Err(Blocker::fault(profile.place_of_item("gpus", position), message, cure))
        }
        (Some(chosen), _) => Ok(chosen.clone()),
        (None, Ok([])) if !profile.host.is_bare => {
            let message =
                format!("runtime `{}` is for {}, and {host} has no cards", runtime.name, runtime.backend.name());
            let cure = "declare the host's `gpus`, or write `gpus: []` in the profile to serve from the CPU";
            Err(Blocker::fault(profile.place("runtime").unwrap_or(runtime.place("backend")), message, cure))
        }
        (None, Ok(gpus)) if profile.host.is_bare => Ok((0..gpus.len()).collect()),
        (None, Ok(gpus)) => Ok(cards::usual_choice(&gpus.iter().map(|gpu| &gpu.card).collect_vec(), runtime.backend)),
        (None, Err(blocker)) => Err(blocker.clone()),
    }
}
