//! When a server that ended may be started again.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::deploy::Launch;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Restarts {
    limit: usize,
    window: Duration,
    recent: VecDeque<Instant>,
}

impl Restarts {
    pub fn new(launch: &Launch) -> Restarts {
        Restarts { limit: launch.restart_limit as usize, window: launch.restart_window, recent: VecDeque::new() }
    }

    /// The pause before the next start, which doubles with each recent one; `None` once there were too many.
    pub fn allow(&mut self, now: Instant) -> Option<Duration> {
        self.recent.retain(|&time| now - time < self.window);
        let earlier = self.recent.len();
        self.recent.push_back(now);
        (earlier < self.limit).then(|| (FIRST_PAUSE * (1 << earlier.min(16))).min(LONGEST_PAUSE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_until_the_limit_and_old_restarts_are_forgotten() {
        let mut restarts = Restarts { limit: 3, window: Duration::from_secs(60), recent: VecDeque::new() };
        let start = Instant::now();
        let mut pause_at =
            |seconds| restarts.allow(start + Duration::from_secs(seconds)).map(|pause| pause.as_millis());
        assert_eq!([0, 1, 2, 3, 100].map(&mut pause_at), [Some(500), Some(1000), Some(2000), None, Some(500)]);
    }
}
