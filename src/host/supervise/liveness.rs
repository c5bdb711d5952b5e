//! Decides whether a loaded server is alive. Liveness is progress, since `/health` is 200 even when it is frozen.

use std::time::Duration;

use super::output::LoggedRequests;
use super::probe::{Activity, Reply};

/// More than answering our probes can account for.
pub const MEANINGFUL_BYTES: u64 = 256 << 10;
const BURNING_SHARE: f64 = 0.1;
/// Where CPU time is the only sign of life: a back end that sleeps while its card works uses little.
const CROWDED_SHARE: f64 = 0.02;
/// A request slows down as its context fills.
const SLOWING_WITH_DEPTH: u64 = 4;
/// Tokens a second, until the server has shown its own speed. Real servers have run at 0.2.
const ASSUMED_SPEED: f64 = 0.1;

pub fn is_burning(cpu: Duration, elapsed: Duration) -> bool {
    uses_more_than(BURNING_SHARE, cpu, elapsed)
}

fn uses_more_than(share: f64, cpu: Duration, elapsed: Duration) -> bool {
    // The kernel counts in ticks of 10 ms, so one or two of them prove nothing.
    cpu > Duration::from_millis(20) && cpu > elapsed.mul_f64(share)
}

#[derive(Clone, Debug)]
pub struct Reading {
    /// Since the server became ready.
    pub at: Duration,
    pub answer: Reply,
    pub activity: Activity,
    pub requests: LoggedRequests,
    /// Whether a reply to a client has gone on since the reading before.
    pub has_streamed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Fine,
    /// Silent and doing nothing, but not yet for long enough to be replaced.
    Doubtful,
    /// With how long it has made no progress.
    Stalled(Duration),
}

pub struct Liveness {
    stall_timeout: Duration,
    batch_tokens: u64,
    context_tokens: u64,
    last: Reading,
    progressed_at: Duration,
    burned_at: Duration,
    /// The last time that it was seen at work or asleep, or was asked for its slots.
    disturbed_at: Duration,
    /// The slowest that its slot counters have moved, in tokens a second.
    slowest_counted: Option<f64>,
}

impl Liveness {
    pub fn new(stall_timeout: Duration, batch_tokens: u64, context_tokens: u64, activity: Activity) -> Liveness {
        let last = Reading {
            at: Duration::ZERO,
            answer: Reply::Awake,
            activity,
            requests: LoggedRequests::default(),
            has_streamed: false,
        };
        let start = Duration::ZERO;
        Liveness {
            stall_timeout,
            batch_tokens,
            context_tokens,
            last,
            progressed_at: start,
            burned_at: start,
            disturbed_at: start,
            slowest_counted: None,
        }
    }

    /// Whether a server that is set to sleep must be asked for its slots, although that puts off its sleep.
    /// It must once it has stayed awake for no reason that we can see, and while it is known to have work.
    pub fn must_disturb(&self, now: Duration, sleeps_after: Duration) -> bool {
        let is_overdue = now.saturating_sub(self.disturbed_at) > sleeps_after + self.stall_timeout / 2;
        is_overdue || is_unanswered(&self.last.answer) || has_work(&self.last.answer)
    }

    pub fn observe(&mut self, sample: Reading) -> Health {
        let (now, last) = (sample.at, &self.last);
        let share = if sample.answer == Reply::Crowded { CROWDED_SHARE } else { BURNING_SHARE };
        let is_burning = uses_more_than(share, sample.activity.cpu.saturating_sub(last.activity.cpu), now - last.at);
        let has_finished_requests = sample.requests.work.requests > last.requests.work.requests;
        let has_read = sample.activity.bytes_read >= last.activity.bytes_read + MEANINGFUL_BYTES;
        let has_nothing_to_do = !is_unanswered(&sample.answer) && !has_work(&sample.answer);
        let counters_moved = has_work(&sample.answer) && sample.answer != last.answer;
        if let Some(tokens) = tokens_between(&last.answer, &sample.answer) {
            let speed = tokens as f64 / (now - self.progressed_at).as_secs_f64();
            self.slowest_counted = Some(self.slowest_counted.map_or(speed, |slowest| slowest.min(speed)));
        }
        if has_nothing_to_do || counters_moved || has_finished_requests || has_read || sample.has_streamed {
            self.progressed_at = now;
        }
        if is_burning {
            self.burned_at = now;
        }
        if has_finished_requests || sample.answer != Reply::Awake {
            self.disturbed_at = now;
        }
        self.last = sample;
        self.verdict(now)
    }

    fn verdict(&self, now: Duration) -> Health {
        // Counters stand still within a batch, so burning CPU earns as long as a batch could take.
        let speed = [self.last.requests.slowest, self.slowest_counted].into_iter().flatten().reduce(f64::min);
        // Behind a crowd none can be read, and nothing shows until a whole request has finished.
        let is_crowded = self.last.answer == Reply::Crowded;
        let tokens = if is_crowded { self.context_tokens * SLOWING_WITH_DEPTH } else { self.batch_tokens };
        let batch = Duration::try_from_secs_f64(tokens as f64 / speed.unwrap_or(ASSUMED_SPEED));
        let (without_progress, without_life) = (now - self.progressed_at, now - self.progressed_at.max(self.burned_at));
        if without_life >= self.stall_timeout
            || without_progress >= batch.unwrap_or(Duration::MAX).max(self.stall_timeout)
        {
            Health::Stalled(without_progress)
        } else if is_unanswered(&self.last.answer) && !without_life.is_zero() {
            Health::Doubtful
        } else {
            Health::Fine
        }
    }
}

fn is_unanswered(answer: &Reply) -> bool {
    matches!(answer, Reply::Silent | Reply::Crowded)
}

fn has_work(answer: &Reply) -> bool {
    matches!(answer, Reply::Slots(slots) if slots.iter().any(|slot| slot.task.is_some()))
}

/// The tokens that the same requests gained between two answers, if any.
fn tokens_between(earlier: &Reply, later: &Reply) -> Option<u64> {
    let (Reply::Slots(earlier), Reply::Slots(later)) = (earlier, later) else { return None };
    let same_task =
        earlier.iter().zip(later).filter(|(earlier, later)| earlier.task.is_some() && earlier.task == later.task);
    Some(same_task.map(|(earlier, later)| later.tokens_done.saturating_sub(earlier.tokens_done)).sum())
        .filter(|&tokens| tokens > 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llama::http::Slot;

    fn slot(task: Option<i64>, tokens_done: u64) -> Reply {
        Reply::Slots(vec![Slot { task, tokens_done, tokens_held: None, is_speculative: None }])
    }

    fn burning(second: u64) -> Activity {
        Activity { cpu: Duration::from_secs(second), ..Activity::default() }
    }

    /// The second at which a server with a 30 s timeout, batches of 100 tokens and a context of 500 is replaced, within an hour.
    fn stalled_at(slowest: Option<f64>, scene: impl Fn(u64) -> (Reply, Activity)) -> Option<u64> {
        let mut liveness = Liveness::new(Duration::from_secs(30), 100, 500, Activity::default());
        (1..3600).find(|&second| {
            let ((answer, activity), requests) =
                (scene(second), LoggedRequests { slowest, ..LoggedRequests::default() });
            matches!(
                liveness.observe(Reading {
                    at: Duration::from_secs(second),
                    answer,
                    activity,
                    requests,
                    has_streamed: false
                }),
                Health::Stalled(_)
            )
        })
    }

    #[test]
    fn an_idle_or_sleeping_server_is_left_alone() {
        assert_eq!(stalled_at(None, |_| (slot(None, 0), Activity::default())), None);
        assert_eq!(stalled_at(None, |_| (Reply::Asleep, Activity::default())), None);
    }

    #[test]
    fn a_frozen_server_is_replaced_after_the_timeout() {
        assert_eq!(stalled_at(None, |_| (Reply::Silent, Activity::default())), Some(30));
        assert_eq!(stalled_at(None, |_| (slot(Some(1), 5), Activity::default())), Some(31));
    }

    #[test]
    fn slow_progress_is_progress() {
        assert_eq!(stalled_at(None, |second| (slot(Some(1), second / 20), Activity::default())), None);
        assert_eq!(
            stalled_at(None, |second| (Reply::Silent, Activity { bytes_read: second << 20, ..Activity::default() })),
            None
        );
    }

    #[test]
    fn burning_cpu_earns_one_batch_at_the_slowest_speed_shown() {
        assert_eq!(stalled_at(None, |second| (Reply::Silent, burning(second))), Some(1000));
        assert_eq!(stalled_at(Some(2.0), |second| (Reply::Silent, burning(second))), Some(50));
        assert_eq!(stalled_at(None, |second| (slot(Some(1), second.min(10)), burning(second))), Some(110));
    }

    #[test]
    fn a_crowded_server_is_given_a_whole_request_while_it_works_and_for_ever_while_it_streams() {
        assert_eq!(stalled_at(Some(2.0), |second| (Reply::Crowded, burning(second))), Some(1000));
        assert_eq!(stalled_at(Some(2.0), |_| (Reply::Crowded, Activity::default())), Some(30));
        let mut liveness = Liveness::new(Duration::from_secs(30), 100, 500, Activity::default());
        for second in 1..3600 {
            let at = Duration::from_secs(second);
            let streaming = Reading { at, answer: Reply::Crowded, has_streamed: true, ..liveness.last.clone() };
            assert_eq!(liveness.observe(streaming), Health::Fine);
        }
    }

    #[test]
    fn a_sleeper_is_disturbed_only_when_its_sleep_is_overdue() {
        let liveness = Liveness::new(Duration::from_secs(30), 100, 500, Activity::default());
        let must_disturb = |second| liveness.must_disturb(Duration::from_secs(second), Duration::from_secs(60));
        assert_eq!([10, 70, 80].map(must_disturb), [false, false, true]);
    }
}
