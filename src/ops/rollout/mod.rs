//! The controller's side: the link to each host, and the order of a change across hosts.

mod bootstrap;
mod run;
mod session;
mod spread;
mod watch;

use futures_util::StreamExt;

pub use self::run::{is_ancestor, new_run};
pub use self::session::{Presence, Session, Target};
pub use self::spread::{Fate, HostChange, Options, roll_out};
pub use self::watch::{call_off, see_through};

/// Hosts that are asked at once. Changes go far fewer at a time.
const HOSTS_AT_ONCE: usize = 32;

/// Runs a job for each host, and returns the results in the same order.
pub async fn for_each<I: IntoIterator, T>(items: I, job: impl AsyncFn(I::Item) -> T) -> Vec<T> {
    at_most(HOSTS_AT_ONCE, items, job).await
}

async fn at_most<I: IntoIterator, T>(limit: usize, items: I, job: impl AsyncFn(I::Item) -> T) -> Vec<T> {
    let job = &job;
    let jobs = futures_util::stream::iter(items.into_iter().enumerate())
        .map(|(index, item)| async move { (index, job(item).await) });
    let mut results: Vec<(usize, T)> = jobs.buffer_unordered(limit).collect().await;
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
