//! What one server's output has shown so far.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::deploy::{KeptCache, WorkDone};
use crate::llama::log::{LOADED, LoggedSpeed};
use crate::llama::{MemoryLog, log};

const TAIL_LINES: usize = 60;
const TAIL_LINE_CHARS: usize = 400;

#[derive(Clone, Default)]
pub struct Output {
    seen: Arc<Mutex<Seen>>,
    loaded: Arc<Notify>,
    sized: Arc<Notify>,
}

#[derive(Default)]
struct Seen {
    tail: VecDeque<String>,
    requests: LoggedRequests,
    memory: MemoryLog,
    /// How many of the lines that end a load.
    load_lines: usize,
    kept_cache: Option<KeptCache>,
    /// What the request that is ending has read and written.
    timed_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LoggedRequests {
    /// Since the last that finished.
    pub errors: u32,
    /// The most tokens that one has read or written.
    pub longest: u64,
    /// Tokens a second.
    pub slowest: Option<f64>,
    pub latest_generation: Option<f64>,
    pub latest_prefill: Option<f64>,
    /// What the latest left in its slot.
    pub latest_context: Option<u64>,
    pub work: WorkDone,
}

impl Output {
    pub fn note(&self, line: &str) {
        let seen = &mut *self.seen();
        if seen.tail.len() == TAIL_LINES {
            seen.tail.pop_front();
        }
        seen.tail.push_back(line.chars().take(TAIL_LINE_CHARS).collect());
        seen.requests.note(line);
        seen.count_reuse(line);
        if seen.load_lines < LOADED.len() {
            seen.memory.note(line);
        }
        if seen.memory.has_pass_ended() {
            self.sized.notify_one();
        }
        if LOADED.get(seen.load_lines).is_some_and(|wordings| wordings.iter().any(|next| line.contains(next))) {
            seen.load_lines += 1;
            self.loaded.notify_one();
        }
    }

    pub fn note_restore(&self, restored_tokens: u64, misses: u32) {
        let seen = &mut *self.seen();
        seen.kept_cache = Some(KeptCache { restored_tokens, reused_tokens: None, misses });
        // So that no routine question takes the slot away.
        seen.requests.longest = seen.requests.longest.max(restored_tokens);
    }

    pub fn kept_cache(&self) -> Option<KeptCache> {
        self.seen().kept_cache
    }

    pub fn tail(&self) -> Vec<String> {
        self.seen().tail.iter().cloned().collect()
    }

    pub fn requests(&self) -> LoggedRequests {
        self.seen().requests
    }

    pub fn memory(&self) -> MemoryLog {
        self.seen().memory.clone()
    }

    /// Returns once a fitting pass has said all that it will of the settings as given.
    pub async fn until_sized(&self) {
        self.sized.notified().await;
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

impl Seen {
    /// What a slot holds and its request did not work on was reused. Some builds report a restore and reuse none of it.
    fn count_reuse(&mut self, line: &str) {
        if let Some(tokens) = log::timed_tokens(line) {
            let earlier = self.timed_tokens.filter(|_| !line.contains("prompt eval"));
            self.timed_tokens = Some(earlier.unwrap_or(0) + tokens);
        } else if let Some(held) = log::tokens_left_in_slot(line)
            && let Some(worked_on) = self.timed_tokens.take()
        {
            let reused = (held + 1).saturating_sub(worked_on);
            self.requests.latest_context = Some(held);
            self.requests.work.reused += reused;
            if let Some(kept) = self.kept_cache.as_mut().filter(|kept| kept.reused_tokens.is_none()) {
                (kept.reused_tokens, kept.misses) = (Some(reused), if reused == 0 { kept.misses + 1 } else { 0 });
            }
        }
    }
}

impl LoggedRequests {
    fn note(&mut self, line: &str) {
        let (work, tokens) = (&mut self.work, log::timed_tokens(line).unwrap_or(0));
        self.errors += u32::from(log::is_server_error(line));
        self.longest = self.longest.max(tokens);
        if let Some([accepted, drafted]) = log::draft_tokens(line) {
            (work.accepted, work.drafted) = (work.accepted + accepted, work.drafted + drafted);
        }
        let Some(speed @ (LoggedSpeed::Prefill(rate) | LoggedSpeed::Generation(rate))) = log::speed(line) else {
            return;
        };
        self.slowest = Some(self.slowest.map_or(rate, |slowest| slowest.min(rate)));
        let time = log::timed_ms(line).unwrap_or(0);
        match speed {
            LoggedSpeed::Prefill(_) => {
                (work.requests, work.read, work.read_ms) = (work.requests + 1, work.read + tokens, work.read_ms + time);
                (self.latest_prefill, self.errors) = (Some(rate), 0);
            }
            LoggedSpeed::Generation(_) => {
                (work.generated, work.generated_ms) = (work.generated + tokens, work.generated_ms + time);
                self.latest_generation = Some(rate);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restore_is_judged_by_the_next_request_alone() {
        let after = |read: u64| {
            let output = Output::default();
            output.note_restore(500, 2);
            for read in [read, 7] {
                output.note(&format!("prompt eval time = 9.00 ms / {read} tokens ("));
                output.note("       eval time = 9.00 ms / 4 tokens (");
                output.note("slot release: id 0 | task 5 | stop processing: n_tokens = 513, truncated = 0");
            }
            output.kept_cache().map(|kept| (kept.reused_tokens, kept.is_in_doubt()))
        };
        assert_eq!([10, 510].map(after), [Some((Some(500), false)), Some((Some(0), true))]);
    }
}
