//! Decides whether a load is advancing. A terabyte of weights may take an hour, so there is no fixed limit.

use std::time::Duration;

use super::liveness::{MEANINGFUL_BYTES, is_burning};
use super::probe::Activity;

/// Warm-up burns CPU and reads nothing, but so does a loop that never ends. It gets this many timeouts.
const CPU_ONLY_TIMEOUTS: u32 = 10;

pub struct Loading {
    timeout: Duration,
    /// The last time that it took in data, and its totals then.
    advanced: (Duration, Activity),
    /// The start of the stretch that CPU use is next judged over.
    window: (Duration, Activity),
    burned_at: Duration,
}

impl Loading {
    pub fn new(timeout: Duration) -> Loading {
        Loading { timeout, advanced: Default::default(), window: Default::default(), burned_at: Duration::ZERO }
    }

    /// `now` counts from the start of the load.
    pub fn is_advancing(&mut self, now: Duration, activity: Activity) -> bool {
        let taken_in = |activity: Activity| activity.bytes_read + activity.resident_bytes;
        if taken_in(activity) >= taken_in(self.advanced.1) + MEANINGFUL_BYTES {
            self.advanced = (now, activity);
        }
        let (since, earlier) = self.window;
        if now - since >= (self.timeout / 4).min(Duration::from_secs(5)) {
            if is_burning(activity.cpu.saturating_sub(earlier.cpu), now - since) {
                self.burned_at = now;
            }
            self.window = (now, activity);
        }
        now - self.advanced.0.max(self.burned_at) <= self.timeout
            && now - self.advanced.0 <= self.timeout * CPU_ONLY_TIMEOUTS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second at which a load with a 60 s timeout is given up, within two hours.
    fn given_up_at(activity: impl Fn(u64) -> Activity) -> Option<u64> {
        let mut loading = Loading::new(Duration::from_secs(60));
        (0..7200).find(|&second| !loading.is_advancing(Duration::from_secs(second), activity(second)))
    }

    #[test]
    fn reading_may_go_on_for_hours() {
        assert_eq!(given_up_at(|second| Activity { bytes_read: second * 100_000, ..Activity::default() }), None);
    }

    #[test]
    fn a_load_that_stops_is_given_up_after_the_timeout() {
        assert_eq!(
            given_up_at(|second| Activity { bytes_read: second.min(100) << 30, ..Activity::default() }),
            Some(161)
        );
    }

    #[test]
    fn cpu_alone_earns_more_time_but_not_for_ever() {
        assert_eq!(
            given_up_at(|second| Activity { cpu: Duration::from_secs(second), ..Activity::default() }),
            Some(601)
        );
    }
}
