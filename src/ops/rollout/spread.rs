//! Spreads a change over hosts: one first, then several at a time, and back again if any fails.

use std::cell::Cell;

use anyhow::Result;

use super::{Presence, Session, see_through};
use crate::deploy::plan::Plan;
use crate::deploy::{Change, Event, Observed, Outcome, Run, Transaction, plan};
use crate::estimate::Ledger;

/// One host's part in a change.
pub struct HostChange {
    pub session: Session,
    pub observed: Observed,
    pub plan: Plan,
    pub room: Ledger,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub parallel: usize,
    /// Go on after a failure, and leave the hosts that worked as they are.
    pub keep_going: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Changed {
        serial: u64,
        generation: u64,
    },
    /// Its turn never came.
    Untouched,
    Refused(String),
    /// It failed, and is as it was.
    Undone(String),
    /// It worked, and was put back because another host failed.
    Reverted,
    NotRestored(String),
    /// The link was lost. The host finishes or undoes the change by itself.
    Unknown(String),
}

/// Returns each host's fate, in the same order.
pub async fn roll_out(
    hosts: &mut [HostChange],
    run: &Run,
    options: Options,
    on_event: &dyn Fn(&str, Event),
) -> Vec<Fate> {
    let has_failed = &Cell::new(false);
    let change = async |host: &mut HostChange| {
        if has_failed.get() && !options.keep_going {
            return Fate::Untouched;
        }
        let fate = deploy(host, run, on_event).await;
        has_failed.set(has_failed.get() || !matches!(fate, Fate::Changed { .. }));
        fate
    };
    let mut fates = Vec::new();
    let (first, rest) = hosts.split_at_mut(hosts.len().min(1));
    for wave in [first, rest] {
        fates.extend(super::at_most(options.parallel, wave.iter_mut(), &change).await);
    }
    if has_failed.get() && !options.keep_going {
        super::at_most(options.parallel, hosts.iter_mut().zip(&mut fates), async |(host, fate)| {
            if let Fate::Changed { serial, .. } = *fate {
                *fate = revert(host, serial, run, on_event)
                    .await
                    .unwrap_or_else(|error| Fate::NotRestored(format!("{error:#}")));
            }
        })
        .await;
    }
    fates
}

async fn deploy(host: &mut HostChange, run: &Run, on_event: &dyn Fn(&str, Event)) -> Fate {
    let transaction = Transaction {
        site: host.session.target.site.clone(),
        run: run.clone(),
        base: host.observed.serial,
        steps: host.plan.steps.clone(),
        held: host.observed.held.clone(),
        change: Change::Deploy { servers: host.plan.servers.clone(), boot_unit: host.plan.boot_unit.clone() },
    };
    let name = host.session.target.name.clone();
    match see_through(&mut host.session, &transaction, &|event| on_event(&name, event)).await {
        Ok(Outcome::Committed { serial, generation }) => Fate::Changed { serial, generation },
        Ok(Outcome::Refused(cause)) => Fate::Refused(cause),
        Ok(Outcome::Undone(cause)) => Fate::Undone(cause),
        Ok(Outcome::Tried) => Fate::Untouched,
        Ok(Outcome::Failed(cause)) => Fate::NotRestored(cause),
        Err(error) => Fate::Unknown(format!("{error:#}")),
    }
}

/// A second transaction, which the host refuses unless it still has what this run wrote.
async fn revert(host: &mut HostChange, serial: u64, run: &Run, on_event: &dyn Fn(&str, Event)) -> Result<Fate> {
    let target = host.session.target.clone();
    on_event(&target.name, Event::Undoing);
    let before = host.observed.deployed_servers();
    let now = match host.session.observe(&before).await {
        Err(_) if host.session.is_broken => {
            host.session = Session::open(&target, Presence::IfDeployed).await?;
            host.session.observe(&before).await?
        }
        now => now?,
    };
    let transaction = Transaction {
        run: Run { command: format!("{} (undoing)", run.command), ..run.clone() },
        base: serial,
        steps: plan::reversal(&host.observed, &host.plan, &now, &target.site, &host.room),
        held: host.observed.held.clone(),
        change: Change::Revert {
            generation: host.observed.generation.as_ref().map_or(0, |generation| generation.number),
        },
        site: target.site,
    };
    Ok(match see_through(&mut host.session, &transaction, &|event| on_event(&target.name, event)).await? {
        Outcome::Committed { .. } => Fate::Reverted,
        Outcome::Undone(cause) | Outcome::Refused(cause) => {
            Fate::NotRestored(format!("it keeps the new generation: {cause}"))
        }
        Outcome::Tried => Fate::Untouched,
        Outcome::Failed(cause) => Fate::NotRestored(cause),
    })
}
