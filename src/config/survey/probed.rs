//! Which servers a build should be asked about, and what its answer makes of their estimates.

use super::Server;
use super::subject::{configuration, models};
use crate::config::Instance;
use crate::config::facts::{LockedProbe, ProbeAnswer};
use crate::estimate::{Estimate, Note};
use crate::llama::{Breakdown, Sizing};

const RELEASE: &str = env!("CARGO_PKG_VERSION");

impl Instance<'_> {
    /// The question about it, with no answer.
    pub fn probe(&self) -> LockedProbe {
        let (runtime, gpus) = (self.profile.runtime.key.clone(), self.gpus.clone().unwrap_or_default());
        LockedProbe { configuration: configuration(self), runtime, models: models(self), gpus, answer: None }
    }

    fn locked_probe(&self) -> Option<&LockedProbe> {
        self.facts.host(&self.profile.host).probes.get(self.name())
    }

    /// What its build said of exactly this configuration.
    pub fn probed(&self) -> Option<&Breakdown> {
        let same = self.locked_probe().filter(|locked| locked.configuration == configuration(self))?;
        Some(&same.answer.as_ref()?.said)
    }

    /// Or why its build cannot be asked.
    pub fn sizing(&self) -> Result<Sizing, String> {
        let build = self.build.as_deref().map_err(|blocker| blocker.message.clone())?;
        Sizing::of(build, self.settings(), self.gpus.as_ref().map_or(0, Vec::len))
    }
}

impl Server<'_> {
    /// Whether its build can settle a guess, or has a question that found no room.
    pub fn awaits_probe(&self) -> bool {
        let is_guessed = self.estimate.iter().flat_map(|estimate| &estimate.notes).any(Note::is_settled_by_probe);
        (is_guessed || self.locked_probe().is_some_and(|locked| locked.answer.is_none())) && self.sizing().is_ok()
    }

    pub fn answered_probe(&self, said: Breakdown) -> Option<LockedProbe> {
        let replayed = self.with_workload(crate::estimate::estimate).ok()?.ok()?.breakdown(said.counts_draft);
        Some(LockedProbe { answer: Some(ProbeAnswer { said, replayed, replayed_by: RELEASE.into() }), ..self.probe() })
    }
}

pub fn prefer(mut estimate: Estimate, instance: &Instance) -> Estimate {
    let Some((locked, answer)) = instance.locked_probe().and_then(|it| Some((it, it.answer.as_ref()?))) else {
        return estimate;
    };
    let asked = instance.probe();
    if locked.configuration == asked.configuration {
        estimate.adopt(&answer.said);
    } else if locked.is_near(&asked) && answer.replayed_by == RELEASE {
        estimate.correct(&answer.said, &answer.replayed);
    }
    estimate
}
