//! Times one running candidate, and watches its memory meanwhile.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Sweeper, prose};
use crate::base::units::MIB;
use crate::deploy::{Load, Measured, Progress, Prompt, Sample, ServerSpec, Status};
use crate::host::agent::observe::used_by;
use crate::host::agent::verify::{ANSWER_TIMEOUT, client_for};
use crate::host::client::{Client, HttpError};
use crate::host::probe::process::Process;

const WATCH_EVERY: Duration = Duration::from_millis(100);
/// Some builds answer 500 when the sampled bytes happen not to be UTF-8, so a request is tried with other seeds.
const SEEDS_PER_REQUEST: u32 = 3;

pub fn measure(
    bench: &Sweeper,
    candidate: &ServerSpec,
    status: &Status,
    must_end: &dyn Fn() -> bool,
) -> Result<Measured> {
    let (client, load) = (client_for(status)?.0, bench.sweep.load.clone());
    let (context, repeats) = (candidate.expect.ctx_per_slot, load.repeats);
    let (sender, samples) = mpsc::channel();
    // Not joined: a request that is cut short returns only once its server has been stopped.
    std::thread::spawn(move || (0..=repeats).try_for_each(|round| sender.send(time(&client, &load, context, round))));

    let mut measured = Measured::default();
    for round in 0..=repeats {
        (bench.events)(Progress::Measuring { round, repeats });
        let sample = loop {
            let answer = samples.recv_timeout(WATCH_EVERY);
            status.pid.into_iter().for_each(|pid| note_memory(&mut measured, bench, pid));
            match answer {
                Ok(sample) => break sample?,
                Err(RecvTimeoutError::Timeout) if !must_end() => {}
                Err(_) => bail!("it was cut short"),
            }
        };
        // The first request pages weights in and compiles kernels.
        measured.samples.extend((round > 0).then_some(sample));
    }
    Ok(measured)
}

fn note_memory(measured: &mut Measured, bench: &Sweeper, pid: u32) {
    for (index, gpu) in bench.driver.read().iter().enumerate() {
        if let Some(mib) = used_by(gpu, pid) {
            measured.peak_mib.entry(index).and_modify(|peak| *peak = mib.max(*peak)).or_insert(mib);
        }
    }
    let resident: u64 = Process::family(pid).iter().map(|process| process.resident_bytes).sum();
    measured.resident_mib = measured.resident_mib.max(resident / MIB);
}

pub fn time(client: &Client, load: &Load, context: Option<u64>, round: u32) -> Result<Sample> {
    let prompt = prompt(client, &load.prompt, round)?;
    let needed = prompt.len() as u64 + load.generated_tokens;
    if let Some(context) = context.filter(|&context| needed >= context) {
        bail!("a request takes {needed} tokens, and a slot holds {context}; shorten `--prompt` or `--generate`");
    }
    // Sampling stays as the profile has it: greedy text falls into loops, which any draft predicts.
    let ask = |attempt: u32| {
        let request = json!({
            "prompt": prompt,
            "n_predict": load.generated_tokens,
            "ignore_eos": true,
            "cache_prompt": false,
            "seed": round * SEEDS_PER_REQUEST + attempt,
        });
        client.post("/completion", &request, ANSWER_TIMEOUT)
    };
    let is_refused = |reply: &Result<Value, HttpError>| reply.as_ref().is_err_and(|error| error.status() == Some(500));
    let reply =
        (1..SEEDS_PER_REQUEST).fold(ask(0), |reply, attempt| if is_refused(&reply) { ask(attempt) } else { reply });
    read_sample(&reply?["timings"]).context("its answer has no timings")
}

fn prompt(client: &Client, prompt: &Prompt, round: u32) -> Result<Vec<Value>> {
    let (text, length) = match prompt {
        Prompt::Tokens(length) => (prose::words(*length as usize, round.into()), Some(*length as usize)),
        Prompt::Text(text) => (text.clone(), None),
    };
    let request = json!({"content": text, "add_special": true});
    let mut reply = client.post("/tokenize", &request, ANSWER_TIMEOUT)?;
    let mut tokens = reply["tokens"].as_array_mut().map(std::mem::take).unwrap_or_default();
    ensure!(!tokens.is_empty(), "it finds no tokens in the prompt");
    tokens.truncate(length.unwrap_or(usize::MAX));
    Ok(tokens)
}

fn read_sample(timings: &Value) -> Option<Sample> {
    let speed = |name: &str| timings[name].as_f64().filter(|speed| *speed > 0.0);
    Some(Sample {
        prompt_tokens: timings["prompt_n"].as_u64()?,
        prefill: speed("prompt_per_second")?,
        generation: speed("predicted_per_second")?,
        drafted: timings["draft_n"].as_u64().unwrap_or(0),
        accepted: timings["draft_n_accepted"].as_u64().unwrap_or(0),
    })
}
