//! The part of `tune` that happens on the host: checking candidates there, and having them measured.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use sha2::{Digest, Sha256};

use super::commentary::Commentary;
use super::text;
use crate::base::text::count;
use crate::check::tune;
use crate::check::tune::Lineup;
use crate::cli::output;
use crate::config::Site;
use crate::deploy::plan::Wanted;
use crate::deploy::{Change, Event, Load, Observed, Outcome, Run, Server, Step, Sweep, Transaction, Trial, plan};
use crate::estimate::Ledger;
use crate::ops::rollout;
use crate::ops::rollout::Session;

pub struct Rig<'a> {
    pub session: Session,
    pub run: Run,
    pub name: &'a str,
    pub load: &'a Load,
    /// By candidate index, the id that the host keeps its trial under.
    pub ids: BTreeMap<usize, String>,
}

/// How a sweep ended.
pub enum Ending {
    /// Or its budget did.
    Finished,
    CutShort(String),
    NotRestored(String),
}

impl Rig<'_> {
    /// Leaves out the candidates that `plan` would refuse, beside the other servers as they are really deployed.
    pub async fn check(&mut self, lineup: &mut Lineup, room: &Ledger) -> Result<()> {
        for (index, candidate) in lineup.candidates.iter_mut().enumerate() {
            let Ok(server) = &candidate.server else { continue };
            let wanted = alone(server.clone(), &self.session.target.site, room);
            let mut observed = self.session.observe(&wanted.servers).await?;
            observed.held.remove(self.name);
            let plan = plan::plan(&observed, &wanted);
            if let Some(path) = plan.no_way_back.first() {
                bail!("{path} has changed since {} started, so it could not be put back; run `fleet apply`", self.name);
            }
            match plan.obstacles.first() {
                Some(obstacle) => candidate.server = Err(format!("{}; {}", obstacle.message, obstacle.help)),
                None => drop(self.ids.insert(index, self.id(server, &observed)?)),
            }
        }
        Ok(())
    }

    /// A digest of all that a measurement depends on.
    fn id(&self, server: &Server, observed: &Observed) -> Result<String> {
        let port = server.port.to_string();
        let argv: Vec<&String> = server.launch.argv.iter().filter(|word| **word != port).collect();
        let inputs =
            (argv, &server.launch.env, &server.launch.gpus, &observed.wanted_stamps, &observed.pins, self.load);
        Ok(hex::encode(Sha256::digest(serde_json::to_vec(&inputs)?)))
    }

    /// What the host has measured of these candidates since a time of its own, by their index.
    pub async fn trials(&mut self, since: u64) -> Result<BTreeMap<usize, Trial>> {
        let mut kept = self.session.history().await?.trials;
        kept.retain(|_, trial| trial.time >= since);
        Ok(self.ids.iter().filter_map(|(&index, id)| Some((index, kept.get(id)?.clone()))).collect())
    }

    /// Adds the results to `trials`. Those of a host that is lost stay there, for the next run to find.
    pub async fn measure(
        &mut self,
        lineup: &Lineup,
        turn: Turn<'_>,
        trials: &mut BTreeMap<usize, Trial>,
    ) -> Result<Ending> {
        let Turn { indices, observed, budget } = turn;
        let entry =
            |index: &usize| Some((self.ids.get(index)?.clone(), lineup.candidates[*index].server.clone().ok()?));
        let candidates = indices.iter().filter_map(entry).collect();
        let retirements = observed.replaceable.iter().cloned().map(Step::Retire);
        let transaction = Transaction {
            site: self.session.target.site.clone(),
            run: self.run.clone(),
            base: observed.serial,
            steps: retirements.chain([Step::Stop(self.name.into())]).collect(),
            held: observed.held.clone(),
            change: Change::Try(Sweep { server: self.name.into(), candidates, load: self.load.clone(), budget }),
        };
        let host = self.session.target.name.clone();
        let commentary = Commentary::new(&host, lineup, indices, self.load);
        let show = |event| commentary.show(event);

        let followed = tokio::select! {
            biased;
            _ = interruption() => None,
            outcome = rollout::see_through(&mut self.session, &transaction, &show) => Some(outcome),
        };
        let was_interrupted = followed.is_none();
        let outcome = match followed {
            Some(outcome) => outcome,
            None => {
                show(Event::Waiting("the host to put things back, which it does alone if you interrupt again".into()));
                tokio::select! {
                    biased;
                    _ = interruption() => bail!("interrupted; `fleet status` shows when {} is back", self.name),
                    outcome = rollout::call_off(&mut self.session, &transaction, &show) => outcome,
                }
            }
        };
        drop(commentary);
        Ok(match outcome {
            Err(lost) => Ending::CutShort(format!("{host} was lost, and puts things back alone: {lost:#}")),
            Ok(outcome) => {
                trials.extend(self.trials(observed.time).await?);
                match outcome {
                    Outcome::Refused(cause) => bail!("{cause}"),
                    Outcome::Failed(cause) => Ending::NotRestored(cause),
                    _ if was_interrupted => Ending::CutShort("interrupted, and everything is as it was".into()),
                    Outcome::Undone(cause) => Ending::CutShort(format!("{cause}; everything is as it was")),
                    Outcome::Tried | Outcome::Committed { .. } => Ending::Finished,
                }
            }
        })
    }
}

/// One server, beside the others as they are deployed.
pub fn alone(server: Server, site: &Site, room: &Ledger) -> Wanted {
    let servers = BTreeMap::from([(server.launch.name.clone(), server)]);
    Wanted { site: site.clone(), servers, boot_unit: None, prunes: false, room: room.clone(), overrules_fit: false }
}

/// The candidates to measure now, on a host as it was just observed.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub indices: &'a [usize],
    pub observed: &'a Observed,
    pub budget: Option<Duration>,
}

impl Turn<'_> {
    /// Says what will be tried, and returns what will be stopped for it.
    pub fn announce(&self, name: &str, lineup: &Lineup) -> Vec<String> {
        output::progress(format_args!("To measure, {}:", count(self.indices.len(), "candidate")));
        for &index in self.indices {
            output::progress(format_args!(
                "  {} {}",
                tune::label(index),
                text::settings(lineup, &lineup.candidates[index])
            ));
        }
        let live = self.observed.is_up(name).then(|| name.to_owned());
        live.into_iter().chain(self.observed.replaceable.iter().cloned()).collect()
    }
}

async fn interruption() {
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}
