//! Follows one server from its start: samples it, asks the judges, and reports.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::cause::{Cause, Outlook};
use super::liveness::{Health, Liveness, Reading};
use super::loading::Loading;
use super::log::Log;
use super::probe::{PortOwner, Probe, Reply};
use super::report::Reporter;
use crate::base::text::count;
use crate::deploy::{Launch, ServerState};
use crate::llama::log::Level;

const LOADING_POLL: Duration = Duration::from_millis(50);
const PROGRESS_POLL: Duration = Duration::from_millis(200);
const SERVING_POLL: Duration = Duration::from_secs(3);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// The last tokens are still on their way to the client when a slot is released.
const LAST_WRITE: Duration = Duration::from_millis(100);

/// Returns only when the server must be replaced.
pub async fn until_faulty(launch: &Launch, probe: &Probe, reporter: &mut Reporter) -> Cause {
    if let Err(cause) = until_loaded(launch, probe, reporter).await {
        return cause;
    }
    reporter.ready();
    until_stalled(launch, probe, reporter).await
}

async fn until_loaded(launch: &Launch, probe: &Probe, reporter: &mut Reporter) -> Result<(), Cause> {
    let (started, mut loading) = (Instant::now(), Loading::new(launch.start_timeout));
    let mut may_report_progress = true;
    loop {
        // On a port that another server holds, `/health` would be answered by that one.
        if probe.port_owner() == PortOwner::Another {
            return Err(Cause::new(Outlook::MayHeal, format!("port {} is taken", probe.port)));
        }
        if probe.is_loaded(ANSWER_TIMEOUT.min(launch.start_timeout)).await && probe.port_owner() != PortOwner::Another {
            return Ok(());
        }
        if !loading.is_advancing(started.elapsed(), probe.activity()) {
            let waited = humantime::format_duration(launch.start_timeout);
            return Err(Cause::new(Outlook::MayHeal, format!("loading did not advance for {waited}")));
        }
        if may_report_progress {
            match probe.load_progress(PROGRESS_POLL).await {
                Ok(Some(progress)) => reporter.update(|status| status.load_progress = Some(progress)),
                Err(Some(_)) => may_report_progress = false,
                Ok(None) | Err(None) => {}
            }
        }
        // A long load is polled less often, so that the polling itself does not look like work.
        sleep((started.elapsed() / 20).clamp(LOADING_POLL, LOADING_POLL * 10)).await;
    }
}

async fn until_stalled(launch: &Launch, probe: &Probe, reporter: &mut Reporter) -> Cause {
    let started = Instant::now();
    let mut liveness = Liveness::new(launch.stall_timeout, probe.batch_tokens, probe.activity());
    let pause = (launch.stall_timeout / 4).clamp(LOADING_POLL, SERVING_POLL);
    let timeout = (launch.stall_timeout / 2).clamp(PROGRESS_POLL, ANSWER_TIMEOUT);
    loop {
        sleep(pause).await;
        let answer = match probe.sleeps_after {
            None => probe.slots(timeout).await,
            Some(idle) => match probe.softly(timeout).await {
                Reply::Awake if liveness.must_disturb(started.elapsed(), idle) => probe.slots(timeout).await,
                answer => answer,
            },
        };
        let (busy_slots, is_asleep) = (running_tasks(&answer).map(|tasks| tasks.len()), answer == Reply::Asleep);
        let timings = probe.timings();
        let state =
            match liveness.observe(Reading { at: started.elapsed(), answer, activity: probe.activity(), timings }) {
                Health::Stalled(time) => {
                    return Cause::new(
                        Outlook::MayHeal,
                        format!("stalled: it made no progress for {} s", time.as_secs()),
                    );
                }
                Health::Doubtful => ServerState::Unhealthy,
                Health::Fine if is_asleep => ServerState::Sleeping,
                Health::Fine => ServerState::Ready,
            };
        reporter.judged(state);
        reporter
            .update(|status| (status.busy_slots, status.tokens_per_second) = (busy_slots, timings.latest_generation));
    }
}

/// Waits for the requests that are running now. New ones are still accepted meanwhile, so they are not waited for.
pub async fn drain(probe: &Probe, limit: Duration, log: &Log) {
    let wait = async {
        if probe.sleeps_after.is_some() && probe.softly(limit).await == Reply::Asleep {
            return;
        }
        let mut waited_for = running_tasks(&probe.slots(limit).await).unwrap_or_default();
        if !waited_for.is_empty() {
            log.say(Level::Info, &format!("waiting for {} to finish", count(waited_for.len(), "request")));
        }
        while !waited_for.is_empty() {
            sleep(LOADING_POLL).await;
            if let Some(running) = running_tasks(&probe.slots(limit).await) {
                waited_for.retain(|task| running.contains(task));
            }
        }
        sleep(LAST_WRITE).await;
    };
    if tokio::time::timeout(limit, wait).await.is_err() {
        log.say(Level::Warning, &format!("requests still running after {} are cut", humantime::format_duration(limit)));
    }
}

fn running_tasks(answer: &Reply) -> Option<Vec<i64>> {
    if let Reply::Slots(slots) = answer { Some(slots.iter().filter_map(|slot| slot.task).collect()) } else { None }
}
