//! How much memory is within our servers' reach: what is free, and what they hold. Other programs have the rest.

use std::time::Duration;

use crate::estimate::Limits;

/// A driver frees a dead process's memory within moments. After this, the memory is someone else's.
pub const MEMORY_TIMEOUT: Duration = Duration::from_secs(15);
const FRESH_FOR: Duration = Duration::from_secs(2);
const WHILE_COMING_BACK: Duration = Duration::from_millis(100);

/// In MiB. A figure that cannot be read is `u64::MAX`.
#[derive(Clone, Debug, Default)]
pub struct Reachable {
    pub cards: Vec<u64>,
    pub ram: u64,
}

#[derive(Default)]
pub struct Reach {
    /// When a server last ended. A new scheduler takes that to be its own start.
    pub freed_at: Duration,
    /// A change stops servers that the scheduler does not follow.
    pub is_changing: bool,
    latest: Option<Look>,
    /// The same, but for memory that may yet come back.
    expected: Option<Reachable>,
}

struct Look {
    found: Reachable,
    began: Duration,
    expires: Duration,
}

impl Reach {
    pub fn note(&mut self, found: Reachable, began: Duration, ended: Duration) {
        if !self.may_come_back(began) {
            self.expected = Some(found.clone());
        } else if let Some(expected) = &mut self.expected {
            expected.cards.iter_mut().zip(&found.cards).for_each(|(most, mib)| *most = (*most).max(*mib));
            expected.ram = expected.ram.max(found.ram);
        }
        self.latest = Some(Look { found, began, expires: ended + FRESH_FOR });
    }

    pub fn may_come_back(&self, now: Duration) -> bool {
        self.is_changing || now < self.freed_at + MEMORY_TIMEOUT
    }

    /// Returns when to look again.
    pub fn wait_for_memory(&mut self, now: Duration) -> Duration {
        self.latest.as_mut().map_or(now, |look| {
            look.expires = look.expires.min(now + WHILE_COMING_BACK);
            look.expires
        })
    }

    /// What to plan by.
    pub fn expected(&self, declared: &Limits) -> Limits {
        self.expected.as_ref().map_or_else(|| declared.clone(), |reachable| reachable.within(declared))
    }

    /// What to load by. `None` if it is too old, or from before a server ended.
    pub fn latest(&self, declared: &Limits, now: Duration) -> Option<Limits> {
        let look = self.latest.as_ref().filter(|look| look.began >= self.freed_at && now < look.expires)?;
        Some(look.found.within(declared))
    }
}

impl Reachable {
    /// So other programs may eat into a card's headroom, and into what it has beyond its declared size.
    fn within(&self, declared: &Limits) -> Limits {
        let mut limits = declared.clone();
        limits.cards.iter_mut().zip(&self.cards).for_each(|(limit, mib)| limit.mib = limit.mib.min(*mib));
        limits.ram_mib = limits.ram_mib.map(|mib| mib.min(self.ram));
        limits
    }
}
