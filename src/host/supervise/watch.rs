//! Follows one server from its start: samples it, asks the judges, and reports.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::answers::Answers;
use super::cause::{Cause, Outlook};
use super::liveness::{Health, Liveness, Reading};
use super::loading::Loading;
use super::log::Log;
use super::orders::RestoreOrders;
use super::probe::{Probe, Reply};
use super::report::Reporter;
use super::saved_slots::SavedSlots;
use crate::base::text::count;
use crate::deploy::{Launch, Need, ServerState};
use crate::host::probe::traffic::Traffic;
use crate::llama::log::Level;

const LOADING_POLL: Duration = Duration::from_millis(50);
const PROGRESS_POLL: Duration = Duration::from_millis(200);
const SERVING_POLL: Duration = Duration::from_secs(3);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// The last tokens are still on their way to the client when a slot is released.
const LAST_WRITE: Duration = Duration::from_millis(100);
/// A start that fails for want of a card or a library has failed by now.
const PAST_NEEDS: Duration = Duration::from_secs(5);

/// Returns only when the server must be replaced.
pub async fn until_faulty(
    launch: &Launch,
    probe: &Probe,
    saved: Option<&SavedSlots>,
    reporter: &mut Reporter,
) -> Cause {
    // Its log tells at once, and tells even when its clients then leave no thread to answer us.
    let loaded = tokio::select! {
        () = probe.output.until_loaded() => Ok(()),
        loaded = until_it_answers(launch, probe, reporter) => loaded,
    };
    if let Err(cause) = loaded.and_then(|()| check_port(probe)) {
        return cause;
    }
    if let Some(saved) = saved {
        saved.restore(probe).await;
        reporter.kept_cache(probe.output.kept_cache());
    }
    reporter.ready(&probe.output.memory());
    until_broken(launch, probe, reporter).await
}

/// On a port that another server holds, `/health` would be answered by that one.
fn check_port(probe: &Probe) -> Result<(), Cause> {
    let Some(rival) = probe.rival() else { return Ok(()) };
    Err(Cause::needing(Need::Port { port: probe.port.number, holder: rival.owner_in_words() }))
}

async fn until_it_answers(launch: &Launch, probe: &Probe, reporter: &mut Reporter) -> Result<(), Cause> {
    let (started, mut loading) = (Instant::now(), Loading::new(launch.start_timeout));
    let mut may_report_progress = true;
    while !probe.is_loaded(ANSWER_TIMEOUT.min(launch.start_timeout)).await {
        check_port(probe)?;
        if !loading.is_advancing(started.elapsed(), probe.activity()) {
            let waited = humantime::format_duration(launch.start_timeout);
            return Err(Cause::new(Outlook::MayHeal, format!("loading did not advance for {waited}")));
        }
        if started.elapsed() > PAST_NEEDS {
            reporter.waits_no_more();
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
    Ok(())
}

async fn until_broken(launch: &Launch, probe: &Probe, reporter: &mut Reporter) -> Cause {
    let (started, mut traffic) = (Instant::now(), Traffic::default());
    let mut liveness = Liveness::new(launch.stall_timeout, probe.batch_tokens, probe.context_tokens, probe.activity());
    let mut answers = Answers::new(probe.sleeps_after.is_none() && probe.has_usual_log);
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
        if matches!(answer, Reply::Slots(_) | Reply::Awake) {
            try_a_request(probe, &mut answers, started, busy_slots == Some(0)).await;
        }
        let has_streamed = answer == Reply::Crowded && {
            let earlier = std::mem::replace(&mut traffic, Traffic::on(probe.port.number));
            traffic.has_streamed_since(&earlier)
        };

        let (queued, held) = (queued(&answer, probe), tokens_held(&answer));

        let (at, requests) = (started.elapsed(), probe.output.requests());
        let trouble = match liveness.observe(Reading { at, answer, activity: probe.activity(), requests, has_streamed })
        {
            Health::Stalled(time) => {
                return Cause::of_stall(time);
            }
            Health::Doubtful => Some("it does not answer, and does no work".into()),
            Health::Fine => answers.trouble(),
        };
        match trouble {
            Some(trouble) if answers.must_be_replaced(at, launch.stall_timeout) => {
                return Cause::new(Outlook::MayHeal, trouble);
            }
            Some(_) => reporter.judged(ServerState::Unhealthy, trouble),
            None => reporter.judged(if is_asleep { ServerState::Sleeping } else { ServerState::Ready }, None),
        }
        reporter.kept_cache(probe.output.kept_cache());
        reporter.update(|status| {
            (status.busy_slots, status.tokens_per_second) = (busy_slots, requests.latest_generation);
            (status.queued, status.prefill_per_second) = (queued, requests.latest_prefill);
            status.work = requests.work;
            status.context_tokens = held.or(requests.latest_context).filter(|_| !is_asleep);
        });
    }
}

async fn try_a_request(probe: &Probe, answers: &mut Answers, started: Instant, is_idle: bool) {
    if let Some(reason) = answers.reason_to_ask(started.elapsed(), probe.output.requests(), is_idle) {
        let refusal = probe.refusal(reason).await;
        // Its lines about our request may still be in the pipe, and must not be taken for a client's.
        sleep(LAST_WRITE).await;
        answers.note(started.elapsed(), probe.output.requests(), refusal);
    }
}

/// Never returns. The agent gives these orders after it has verified the server.
pub async fn restore_when_told(probe: &Probe, saved: Option<&SavedSlots>, orders: &mut RestoreOrders) -> Infallible {
    while let (Some(saved), Some(done)) = (saved, orders.recv().await) {
        // The lines about the agent's request may still be in the pipe, and must not be taken for a client's.
        sleep(LAST_WRITE).await;
        saved.restore(probe).await;
        let _ = done.send(());
    }
    std::future::pending().await
}

pub async fn is_asleep(probe: &Probe, limit: Duration) -> bool {
    probe.sleeps_after.is_some() && probe.softly(limit).await == Reply::Asleep
}

/// A request can go on after its client has left, so only the server knows. One that is stuck is liveness's to end.
pub async fn until_idle(probe: &Probe) {
    let is_idle =
        |answer: Reply| answer == Reply::Awake || running_tasks(&answer).is_some_and(|tasks| tasks.is_empty());
    while !is_asleep(probe, ANSWER_TIMEOUT).await && !is_idle(probe.slots(ANSWER_TIMEOUT).await) {
        sleep(LOADING_POLL).await;
    }
}

/// Waits for the requests that are running now. New ones are still accepted meanwhile, so they are not waited for.
pub async fn drain(probe: &Probe, limit: Duration, log: &Log) {
    let wait = async {
        if is_asleep(probe, limit).await {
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

/// Requests wait only while every slot is busy, as all are behind a crowd.
fn queued(answer: &Reply, probe: &Probe) -> Option<usize> {
    let slots = match answer {
        Reply::Slots(slots) if slots.iter().any(|slot| slot.task.is_none()) => return Some(0),
        Reply::Slots(slots) => slots.len(),
        Reply::Crowded => probe.slot_count,
        Reply::Asleep => return Some(0),
        Reply::Awake | Reply::Silent => return None,
    };
    Some(Traffic::on(probe.port.number).open_requests().saturating_sub(slots))
}

fn tokens_held(answer: &Reply) -> Option<u64> {
    let Reply::Slots(slots) = answer else { return None };
    slots.iter().filter_map(|slot| slot.tokens_held).reduce(u64::saturating_add)
}

fn running_tasks(answer: &Reply) -> Option<Vec<i64>> {
    if let Reply::Slots(slots) = answer { Some(slots.iter().filter_map(|slot| slot.task).collect()) } else { None }
}
