//! The controller's link to each host's agent, over ssh or on this machine.

mod bootstrap;
mod connection;
mod follow;
mod identity;
mod login;
mod pool;
mod session;
mod target;

use futures_util::StreamExt;

pub use self::follow::{call_off, see_through};
pub use self::identity::SiteIdentity;
pub use self::login::Presence;
pub use self::pool::capacity;
pub use self::session::{STEP_TIMEOUT, Session};
pub use self::target::Target;

/// Hosts that are asked at once. Changes go far fewer at a time.
const HOSTS_AT_ONCE: usize = 32;

/// Runs a job for each host, and returns the results in the same order.
pub async fn for_each<I: IntoIterator, T>(items: I, job: impl AsyncFn(I::Item) -> T) -> Vec<T> {
    at_most(HOSTS_AT_ONCE, items, job).await
}

pub async fn at_most<I: IntoIterator, T>(limit: usize, items: I, job: impl AsyncFn(I::Item) -> T) -> Vec<T> {
    let job = &job;
    let jobs = futures_util::stream::iter(items.into_iter().enumerate())
        .map(|(index, item)| async move { (index, job(item).await) });
    let mut results: Vec<(usize, T)> = jobs.buffer_unordered(limit).collect().await;
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
