//! What one server's output has shown so far.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::llama::log;
use crate::llama::log::{LOADED, LoggedSpeed};

const TAIL_LINES: usize = 60;
const TAIL_LINE_CHARS: usize = 400;

#[derive(Clone, Default)]
pub struct Output {
    seen: Arc<Mutex<Seen>>,
    loaded: Arc<Notify>,
}

#[derive(Default)]
struct Seen {
    tail: VecDeque<String>,
    requests: LoggedRequests,
    /// How many of the lines that end a load.
    load_lines: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LoggedRequests {
    pub finished: u64,
    /// Since the last that finished.
    pub errors: u32,
    /// The most tokens that one has read or written.
    pub longest: u64,
    /// Tokens a second.
    pub slowest: Option<f64>,
    pub latest_generation: Option<f64>,
}

impl Output {
    pub fn note(&self, line: &str) {
        let seen = &mut *self.seen();
        if seen.tail.len() == TAIL_LINES {
            seen.tail.pop_front();
        }
        seen.tail.push_back(line.chars().take(TAIL_LINE_CHARS).collect());
        seen.requests.note(line);
        if LOADED.get(seen.load_lines).is_some_and(|next| line.contains(next)) {
            seen.load_lines += 1;
            self.loaded.notify_one();
        }
    }

    pub fn tail(&self) -> Vec<String> {
        self.seen().tail.iter().cloned().collect()
    }

    pub fn requests(&self) -> LoggedRequests {
        self.seen().requests
    }

    /// Never returns for a server whose log is turned down.
    pub async fn until_loaded(&self) {
        while self.seen().load_lines < LOADED.len() {
            self.loaded.notified().await;
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LoggedRequests {
    fn note(&mut self, line: &str) {
        self.errors += u32::from(log::is_server_error(line));
        self.longest = self.longest.max(log::timed_tokens(line).unwrap_or(0));
        let Some(speed @ (LoggedSpeed::Prefill(rate) | LoggedSpeed::Generation(rate))) = log::speed(line) else {
            return;
        };
        self.slowest = Some(self.slowest.map_or(rate, |slowest| slowest.min(rate)));
        match speed {
            LoggedSpeed::Prefill(_) => (self.finished, self.errors) = (self.finished + 1, 0),
            LoggedSpeed::Generation(_) => self.latest_generation = Some(rate),
        }
    }
}
