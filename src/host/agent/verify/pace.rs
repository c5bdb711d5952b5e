//! Times a server briefly, for `verify.max_slowdown`.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::client_for;
use crate::deploy::{Load, Prompt, Sample, ServerSpec, Status};
use crate::host::agent::trial;

const PROMPT_TOKENS: u64 = 256;
const GENERATED_TOKENS: u64 = 32;
const ROUNDS: u32 = 5;
const TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

/// As many as could be taken in time. A request that shared the server with a client's is left out.
pub fn samples(server: &ServerSpec, status: &Status) -> Vec<Sample> {
    let Ok((client, _)) = client_for(status) else { return Vec::new() };
    let context = server.expect.ctx_per_slot;
    let prompt = Prompt::Tokens(PROMPT_TOKENS.min(context.unwrap_or(u64::MAX) / 2));
    let (load, asker) = (Load { prompt, generated_tokens: GENERATED_TOKENS, repeats: ROUNDS }, client.clone());
    let (sender, answers) = mpsc::channel();
    std::thread::spawn(move || {
        (0..=ROUNDS).try_for_each(|round| sender.send((round, trial::time(&asker, &load, context, round))))
    });

    let deadline = Instant::now() + server.expect.timeout.unwrap_or_default().max(TIMEOUT);
    let (mut samples, mut is_shared) = (Vec::new(), false);
    while Instant::now() < deadline {
        match answers.recv_timeout(POLL) {
            // The first request pages weights in and compiles kernels.
            Ok((round, sample)) => samples.extend(sample.ok().filter(|_| !std::mem::take(&mut is_shared) && round > 0)),
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) if server.expect.slots > 1 && !is_shared => {
                let slots = client.slots(TIMEOUT).unwrap_or_default();
                is_shared = slots.iter().filter(|slot| slot.task.is_some()).count() > 1;
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
    samples
}
