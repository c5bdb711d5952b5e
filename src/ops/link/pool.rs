//! Keeps the open connections within the limit on open files. An idle one may be closed, and is then made again.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::connection::Connection;

/// Three pipes, and the process.
const FILES_EACH: u64 = 4;
const FILES_KEPT_FREE: u64 = 48;
const MOST_CONNECTIONS: u64 = 1 << 16;
const POLL: Duration = Duration::from_millis(10);

static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(capacity()));
/// Each with its session's number.
static IDLE: Mutex<Vec<(u64, Connection)>> = Mutex::new(Vec::new());

/// How many hosts can be connected at once.
pub fn capacity() -> usize {
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
    (limit.saturating_sub(FILES_KEPT_FREE) / FILES_EACH).clamp(1, MOST_CONNECTIONS) as usize
}

/// Waits only for connections that are in use, which all have deadlines.
pub async fn slot() -> SemaphorePermit<'static> {
    loop {
        if let Ok(slot) = SLOTS.try_acquire() {
            return slot;
        }
        // Hosts are gone through in order, so the one that was used last is the last to be needed again.
        drop(idle().pop());
        tokio::time::sleep(POLL).await;
    }
}

pub fn park(session: u64, connection: Connection) {
    idle().push((session, connection));
}

pub fn take(session: u64) -> Option<Connection> {
    idle().extract_if(.., |(owner, _)| *owner == session).next().map(|(_, connection)| connection)
}

fn idle() -> MutexGuard<'static, Vec<(u64, Connection)>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}
