//! Follows one transaction to its end, through a lost link or a worker that dies.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::connection::Loss;
use super::session::{STEP_TIMEOUT, Session};
use crate::deploy::{Outcome, Progress, Transaction};

/// How long a host may stay out of reach, in the middle of a change, before its outcome is called unknown.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(45);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

pub async fn see_through(
    session: &mut Session,
    transaction: &Transaction,
    on_event: &dyn Fn(Progress),
) -> Result<Outcome> {
    match session.transact(transaction, on_event).await {
        Ok(outcome) => Ok(outcome),
        Err(lost) => {
            tracing::debug!("{}: lost in the middle of its change: {lost:#}", session.target.name);
            on_event(Progress::Waiting("the host to say how the change ended".into()));
            // A worker that has fallen silent still holds its host, and would be waited for in vain.
            let is_silent = matches!(session.loss, Some(Loss::Overdue(..)));
            let patience = if is_silent { RECONNECT_TIMEOUT } else { STEP_TIMEOUT };
            hear_outcome(session, transaction, patience, on_event).await.ok_or(lost)
        }
    }
}

/// Hangs up, which ends a sweep, and comes back to learn whether the host is as it was.
pub async fn call_off(
    session: &mut Session,
    transaction: &Transaction,
    on_event: &dyn Fn(Progress),
) -> Result<Outcome> {
    session.hang_up();
    hear_outcome(session, transaction, STEP_TIMEOUT, on_event).await.context("it stopped answering")
}

/// `patience` is how long the host may go on saying that it is at work.
async fn hear_outcome(
    session: &mut Session,
    transaction: &Transaction,
    patience: Duration,
    on_event: &dyn Fn(Progress),
) -> Option<Outcome> {
    let (started, mut last_heard) = (Instant::now(), Instant::now());
    while last_heard.elapsed() < RECONNECT_TIMEOUT && started.elapsed() < patience {
        match outcome_of(session, transaction, on_event).await {
            Ok(Some(outcome)) => return Some(outcome),
            Ok(None) => last_heard = Instant::now(),
            Err(error) => tracing::debug!("{}: {error:#}", session.target.name),
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
    None
}

/// `None` while the host is still at work.
async fn outcome_of(
    session: &mut Session,
    transaction: &Transaction,
    on_event: &dyn Fn(Progress),
) -> Result<Option<Outcome>> {
    let observed = session.observe(&Default::default()).await?;
    if observed.busy_with.is_some() {
        return Ok(None);
    }
    if observed.interrupted.is_some() {
        session.recover(&observed, &transaction.run, on_event).await?;
    }
    let recorded = session.history().await?.last.filter(|(run, _)| *run == transaction.run).map(|(_, outcome)| outcome);
    // The power may have failed between the commit and its record.
    let committed = observed.generation.filter(|generation| generation.run == transaction.run);
    let committed =
        committed.map(|generation| Outcome::Committed { serial: observed.serial, generation: generation.number });
    Ok(Some(recorded.or(committed).unwrap_or(Outcome::Undone("the change was cut short".into()))))
}
