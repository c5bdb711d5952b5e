//! Which servers are unloaded to make room for another.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;

use super::room::Room;

/// Every set of twelve servers. With more in the way, the rest of the sets are those of the cheapest servers.
const MOST_SETS: usize = 4096;

/// Of unloading a server, or several. The first part matters most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, derive_more::AddAssign)]
pub struct Cost {
    pub busy: u32,
    pub not_yet_free: u32,
    /// What it would take to have them back, and a second for each.
    pub servers_swap_seconds: u64,
    pub last_used: Duration,
}

/// The cheapest set of those with a cost. An `earlier` choice stands, unless another set is free to go at once.
pub fn choose(
    room: &Room,
    server: usize,
    holders: &BTreeSet<usize>,
    mut costs: BTreeMap<usize, Cost>,
    earlier: impl Fn(usize) -> bool,
) -> Option<Vec<usize>> {
    let in_the_way = room.in_the_way(server, holders);
    costs.retain(|other, _| in_the_way.contains(other));
    let total = |set: &[usize]| {
        let mut total = Cost::default();
        set.iter().for_each(|other| total += costs[other]);
        total
    };
    let is_enough =
        |set: &[usize]| room.fits(server, &holders.iter().copied().filter(|it| !set.contains(it)).collect());
    let cheapest = |pool: Vec<usize>| {
        let of_cheapest = (1..=pool.len()).map(|count| pool[..count].to_vec());
        let sets = pool.iter().copied().powerset().take(MOST_SETS).chain(of_cheapest);
        sets.sorted_by_cached_key(|set| total(set)).find(|set| is_enough(set))
    };
    let pool = Vec::from_iter(costs.keys().copied().sorted_by_key(|other| costs[other]));
    let best = is_enough(&pool).then(|| cheapest(pool.clone()))??;
    if total(&best).not_yet_free == 0 {
        return Some(best);
    }
    cheapest(pool.into_iter().filter(|other| earlier(*other)).collect()).or(Some(best))
}
