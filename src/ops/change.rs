//! What every operation that changes a host does there: it waits for rest, plans, fetches, and sends a transaction.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::event::{Event, EventSink};
use super::hosts;
use super::link::{STEP_TIMEOUT, Session};
use crate::base::machine::own_home;
use crate::deploy::plan::{self, HostPlan, Wanted};
use crate::deploy::{FetchQuery, Observed, Outcome, Progress, Run, ServerSpec, Transaction};
use crate::host::hub::Account;

const BOOT_POLL: Duration = Duration::from_millis(250);

/// Passes on what a host says of its change.
pub fn relay<'a>(host: &'a str, events: &'a dyn EventSink) -> impl Fn(Progress) + 'a {
    move |progress| events.emit(Event::Progress { host, progress })
}

/// Observes a host once it is in a state that a change can start from.
pub async fn settled(
    session: &mut Session,
    wanted: &BTreeMap<String, ServerSpec>,
    run: &Run,
    events: &dyn EventSink,
) -> Result<Observed> {
    let host = session.target.name.clone();
    let mut observed = session.observe(wanted).await?;
    if observed.is_booting() {
        events.note(format!("{host}: waiting for its servers to finish starting"));
    }
    let started = Instant::now();
    while observed.is_booting() && started.elapsed() < STEP_TIMEOUT {
        tokio::time::sleep(BOOT_POLL).await;
        observed = session.observe(wanted).await?;
    }
    if let Some(holder) = &observed.busy_with {
        bail!("it is being changed by {holder}; try again when that has ended");
    }
    let Some(interrupted) = &observed.interrupted else { return Ok(observed) };
    events.note(format!("{host}: {interrupted} was cut short"));
    session.recover(&observed, run, &relay(&host, events)).await?;
    session.observe(wanted).await
}

/// With a `run`, the host is first made ready for it. Without one, it is only looked at.
pub async fn plan_for(
    session: &mut Session,
    wanted: Wanted,
    run: Option<&Run>,
    events: &dyn EventSink,
) -> Result<HostPlan> {
    let missing = session.missing_files(&wanted.servers).await?;
    let servers = plan::before_fetching(&wanted.servers, &missing);
    let observed = match run {
        Some(run) => settled(session, &servers, run, events).await?,
        None => session.observe(&servers).await?,
    };
    let plan = plan::plan(&observed, &wanted, &missing, &session.groundwork(&wanted).await?);
    tracing::debug!("{}: planned {:?}", session.target.name, plan.steps);
    Ok(HostPlan { host: session.target.name.clone(), observed, room: wanted.room, plan })
}

/// Has a host fetch what its plan needs. Nothing is stopped or changed, whether it works or not.
pub async fn fetch(session: &mut Session, planned: &HostPlan, events: &dyn EventSink) -> Result<()> {
    let HostPlan { host, plan, .. } = planned;
    if plan.downloads.is_empty() && plan.builds.is_empty() {
        return Ok(());
    }
    for build in &plan.builds {
        super::builds::get_again(session, build, &plan.servers, events).await?;
    }
    let Account { endpoint, token, .. } = Account::from_environment(&own_home())?;
    let downloads = plan.downloads.iter().map(|pending| pending.download.clone()).collect();
    let query = FetchQuery { site: session.target.site.clone(), downloads, endpoint, token };
    let fetched = session.fetch(query, &|transfer| events.emit(Event::Transfer { host, transfer })).await;
    events.emit(Event::TransfersEnded { host });
    fetched?;
    // Hours may have passed, and only now can it be seen whether a unit may read the files.
    let mut changed = plan.servers.clone();
    changed.retain(|name, _| plan.changes_server(name));
    match session.observe(&changed).await?.obstacles.first() {
        Some(obstacle) => bail!("{}; {}", obstacle.message, obstacle.help),
        None => Ok(()),
    }
}

/// Returns whether it was committed. The host itself has told the events why not.
pub async fn transact(session: &mut Session, transaction: &Transaction, events: &dyn EventSink) -> Result<bool> {
    let target = session.target.clone();
    match hosts::on(&target, session.transact(transaction, &relay(&target.name, events))).await? {
        Outcome::Committed { .. } | Outcome::Tried => Ok(true),
        Outcome::Refused(cause) => bail!("{}: {cause}", target.name),
        Outcome::Undone(_) | Outcome::Failed(_) => Ok(false),
    }
}
