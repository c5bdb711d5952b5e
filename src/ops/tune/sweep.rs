//! The part of `tune` that happens on the host: checking candidates there, and having them measured.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::check::tune::{self, Candidates, Score};
use crate::deploy::plan::{HostPlan, Planner, Wanted};
use crate::deploy::{Load, MissingFiles, Outcome, Progress, Run, Sweep, Trial, plan, trial_id};
use crate::ops::link::Session;
use crate::ops::{Event, EventSink, link};

/// One server's candidates, and the host that measures them.
pub struct HostSweep<'a> {
    pub session: Session,
    /// The host as it was before anything was tried.
    pub planned: &'a HostPlan,
    pub run: Run,
    pub name: &'a str,
    pub load: &'a Load,
    pub candidates: Candidates,
    /// By candidate index, the id that the host keeps its trial under.
    pub ids: BTreeMap<usize, String>,
    /// By candidate index.
    pub trials: BTreeMap<usize, Trial>,
}

pub enum SweepEnd {
    /// Or its budget did.
    Finished,
    CutShort(String),
    NotRestored(String),
}

impl HostSweep<'_> {
    /// Leaves out the candidates that `plan` would refuse, beside the other servers as they are really deployed.
    pub async fn check(&mut self) -> Result<()> {
        for (index, candidate) in self.candidates.list.iter_mut().enumerate() {
            let Ok(server) = &candidate.server else { continue };
            let servers = [(self.name.into(), server.clone())].into();
            let wanted = Wanted::only(servers, &self.session.target.site, &self.planned.room);
            let mut observed = self.session.observe(&wanted.servers).await?;
            observed.held.remove(self.name);
            // They give way for the sweep. Whether a candidate leaves them room was judged on paper.
            let on_demand =
                observed.deployed_servers().into_iter().filter(|(name, it)| it.is_on_demand() && name != self.name);
            observed.held.extend(on_demand.map(|(name, _)| name));
            let plan = plan::plan(&observed, &wanted, &MissingFiles::default(), &Default::default());
            if let Some(path) = plan.no_way_back.first() {
                bail!("{path} has changed since {} started, so it could not be put back; run `fleet apply`", self.name);
            } else if let Some(obstacle) = plan.obstacles.first() {
                candidate.server = Err(format!("{}; {}", obstacle.message, obstacle.help));
            } else {
                self.ids.insert(index, trial_id(&server.launch, &observed.wanted_stamps, &observed.pins, self.load));
            }
        }
        Ok(())
    }

    /// Takes what the host has measured of these candidates since a time of its own.
    pub async fn collect_trials(&mut self, since: u64) -> Result<()> {
        let kept = self.session.history().await?.trials;
        for (&index, id) in &self.ids {
            self.trials.extend(kept.get(id).filter(|trial| trial.time >= since).map(|trial| (index, trial.clone())));
        }
        Ok(())
    }

    /// The indices of the candidates that have no trial yet.
    pub fn unmeasured(&self) -> Vec<usize> {
        self.ids.keys().copied().filter(|index| !self.trials.contains_key(index)).collect()
    }

    /// The results of a host that is lost stay there, for the next run to find.
    pub async fn measure(&mut self, budget: Option<Duration>, events: &dyn EventSink) -> Result<SweepEnd> {
        let (host, observed, indices) = (self.planned.host.as_str(), &self.planned.observed, self.unmeasured());
        let entry = |index: &usize| Some((self.ids[index].clone(), self.candidates.list[*index].server.clone().ok()?));
        let candidates = indices.iter().filter_map(entry).collect();
        let sweep = Sweep { server: self.name.into(), candidates, load: self.load.clone(), budget };
        let transaction = Planner { site: &self.session.target.site, run: &self.run, observed }.sweep(sweep);
        let current = Cell::new(0);
        let relay = |progress| match progress {
            Progress::Trying(place) => {
                current.set(indices.get(place).copied().unwrap_or_default());
                let settings = &self.candidates.list[current.get()].settings(&self.candidates.keys);
                events.emit(Event::Trying { host, number: place + 1, total: indices.len(), settings });
            }
            Progress::Tried { result, log } => {
                let result = result.as_ref().map(|measured| Score::of(measured, self.load.generated_tokens));
                let label = tune::label(current.get());
                events.emit(Event::Tried { host, label, result: result.map_err(String::as_str), log: &log });
            }
            progress => events.emit(Event::Progress { host, progress }),
        };

        let mut followed = unless_interrupted(link::see_through(&mut self.session, &transaction, &relay)).await;
        let was_interrupted = followed.is_none();
        if was_interrupted {
            let awaited = "the host to put things back, which it does alone if you interrupt again";
            relay(Progress::Waiting(awaited.into()));
            followed = unless_interrupted(link::call_off(&mut self.session, &transaction, &relay)).await;
        }
        let Some(outcome) = followed else { bail!("interrupted; `fleet status` shows when {} is back", self.name) };
        let ending = match outcome {
            Err(lost) => {
                return Ok(SweepEnd::CutShort(format!("{host} was lost, and puts things back alone: {lost:#}")));
            }
            Ok(Outcome::Refused(cause)) => bail!("{cause}"),
            Ok(Outcome::Failed(cause)) => SweepEnd::NotRestored(cause),
            Ok(_) if was_interrupted => SweepEnd::CutShort("interrupted, and everything is as it was".into()),
            Ok(Outcome::Undone(cause)) => SweepEnd::CutShort(format!("{cause}; everything is as it was")),
            Ok(Outcome::Tried | Outcome::Committed { .. }) => SweepEnd::Finished,
        };
        self.collect_trials(observed.time).await?;
        Ok(ending)
    }
}

async fn unless_interrupted<T>(work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => None,
        done = work => Some(done),
    }
}
