//! Healthy is not correct: a new server must show that it is what its profile says.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::observe::used_by;
use crate::deploy::{Expect, ServerSpec, ServiceKind, Share, Status};
use crate::host::client::{Client, HttpError};
use crate::host::probe::gpus::LiveGpu;
use crate::llama::http::api_keys;

const QUESTION_TIMEOUT: Duration = Duration::from_secs(60);
/// Real servers have run at 0.2 tokens a second. One that stalls is ended by its supervisor long before this.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(3600);
/// Room for a model that thinks first.
const ANSWER_TOKENS: u32 = 512;
const PROBE_TOKENS: u32 = 4;

/// Returns warnings about what could not be checked, or looks wrong without being proof.
pub fn verify(server: &ServerSpec, status: &Status, read_gpus: impl FnOnce() -> Vec<LiveGpu>) -> Result<Vec<String>> {
    ensure!(status.launch == server.launch, "it was started with other arguments; a drop-in may override its unit");
    let (client, has_key) = client_for(status)?;
    let mut warnings = Vec::from_iter(check_shape(&client, &server.expect)?);
    warnings.extend(check_answer(&client, &server.expect)?);
    if has_key {
        let refusal =
            Client::new(&status.local_url, None).post("/tokenize", &json!({"content": "a"}), QUESTION_TIMEOUT).err();
        ensure!(
            refusal.and_then(|error| error.status()) == Some(401),
            "it does not refuse a request that has no API key"
        );
    }
    if let Some(pid) = status.pid.filter(|_| !server.shares.is_empty()) {
        let gpus = read_gpus();
        let used: Vec<Option<u64>> = gpus.iter().map(|gpu| used_by(gpu, pid)).collect();
        warnings.extend(check_cards(&server.launch.gpus, &server.shares, &used)?);
    }
    Ok(warnings)
}

/// A client that the server admits, and whether that takes a key.
pub fn client_for(status: &Status) -> Result<(Client, bool)> {
    let keys = status
        .key_file
        .as_ref()
        .map(|path| std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display())));
    let keys = keys.transpose()?.unwrap_or_default();
    let key = api_keys(&keys).first().copied();
    Ok((Client::new(&status.local_url, key), key.is_some()))
}

fn check_shape(client: &Client, expect: &Expect) -> Result<Option<String>> {
    let models = client.get("/v1/models", QUESTION_TIMEOUT)?;
    let id = models["data"][0]["id"].as_str().unwrap_or_default();
    // Newer builds read an alias as a list, and take one of its names for the id.
    let is_named = id == expect.alias || expect.alias.split(',').any(|alias| alias.trim() == id);
    ensure!(is_named, "it calls itself `{id}`, not `{}`", expect.alias);

    let props = client.get("/props", QUESTION_TIMEOUT)?;
    let slots = props["total_slots"].as_u64().unwrap_or_default();
    ensure!(slots == expect.slots, "it has {slots} slots, not {}", expect.slots);
    let context = props["default_generation_settings"]["n_ctx"].as_u64().unwrap_or_default();
    if let Some(expected) = expect.ctx_per_slot.filter(|&expected| expected != context) {
        bail!("each slot has a context of {context}, not {expected}");
    }

    match client.slots(QUESTION_TIMEOUT) {
        Err(error) if error.status() == Some(501) => {
            Ok(expect.is_speculative.then(|| "speculation was not checked, since `slots` is off".into()))
        }
        slots => {
            let is_speculative = slots?.iter().any(|slot| slot.is_speculative);
            ensure!(
                is_speculative || !expect.is_speculative,
                "it serves without speculation; `fleet logs` shows why it was dropped"
            );
            Ok(None)
        }
    }
}

fn check_answer(client: &Client, expect: &Expect) -> Result<Option<String>> {
    let text = expect.prompt.as_deref().unwrap_or("The capital of France is");
    match (expect.service, &expect.prompt) {
        (ServiceKind::Completion, Some(prompt)) => check_chat(client, prompt, expect.answer.as_deref()).map(|()| None),
        (ServiceKind::Completion, None) => check_completion(client, text),
        (ServiceKind::Embedding, _) => {
            let reply = client.post("/embedding", &json!({"content": text}), ANSWER_TIMEOUT)?;
            ensure!(reply[0]["embedding"][0][0].is_number(), "it returned no embedding, or one that is not numbers");
            Ok(None)
        }
        (ServiceKind::Rerank, _) => {
            let reply = client.post("/rerank", &json!({"query": text, "documents": ["Paris"]}), ANSWER_TIMEOUT)?;
            ensure!(reply["results"][0]["relevance_score"].is_number(), "it returned no relevance score");
            Ok(None)
        }
    }
}

fn check_chat(client: &Client, prompt: &str, expected: Option<&str>) -> Result<()> {
    let request =
        json!({"messages": [{"role": "user", "content": prompt}], "temperature": 0, "max_tokens": ANSWER_TOKENS});
    let reply = client.post("/v1/chat/completions", &request, ANSWER_TIMEOUT)?;
    let message = &reply["choices"][0]["message"];
    let parts = ["content", "reasoning_content"].map(|part| message[part].as_str().unwrap_or_default().trim());
    let answer =
        parts.into_iter().find(|part| !part.is_empty()).context("it gave an empty answer to `verify.prompt`")?;
    match expected.filter(|expected| !answer.to_lowercase().contains(&expected.to_lowercase())) {
        Some(expected) => {
            bail!("its answer does not hold {expected:?}: {:?}", answer.chars().take(200).collect::<String>())
        }
        None => Ok(()),
    }
}

fn check_completion(client: &Client, prompt: &str) -> Result<Option<String>> {
    let ask = |prompt: &str| -> Result<Value, HttpError> {
        let request = json!({"prompt": prompt, "n_predict": PROBE_TOKENS, "temperature": 0, "return_tokens": true});
        client.post("/completion", &request, ANSWER_TIMEOUT)
    };
    // Some builds answer 500 when the sampled bytes happen not to be UTF-8, so one refusal proves nothing.
    let reply = ask(prompt).or_else(|error| if error.status().is_some() { ask("1, 2, 3,") } else { Err(error) })?;
    ensure!(reply["content"].is_string(), "it returned no completion");
    let tokens = reply["tokens"].as_array().map(Vec::as_slice).unwrap_or_default();
    let repeats = tokens.len() == PROBE_TOKENS as usize && tokens.iter().all(|token| *token == tokens[0]);
    Ok(repeats.then(|| {
        format!("it answers {}, as an unfinished download does; `verify` can make that a failure", reply["content"])
    }))
}

/// `used` is what the driver reports for the server on each of the host's cards.
fn check_cards(own: &[usize], shares: &BTreeMap<usize, Share>, used: &[Option<u64>]) -> Result<Option<String>> {
    if used.iter().all(Option::is_none) {
        return Ok(Some("its cards were not checked, since the driver cannot tell processes apart here".into()));
    }
    if let Some(card) = (0..used.len()).find(|card| used[*card].is_some() && !own.contains(card)) {
        bail!("it holds memory on card {card}, which is not one of its own");
    }
    let mut warning = None;
    for (&card, share) in shares {
        let Some(mib) = used.get(card).copied().flatten() else { bail!("it holds no memory on card {card}") };
        if mib > share.budget_mib {
            warning = Some(format!(
                "it holds {mib} MiB on card {card}, over its budget of {}; run `fleet lock --measure`",
                share.budget_mib
            ));
        }
    }
    Ok(warning)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_must_be_on_the_intended_cards_and_no_others() {
        let shares = BTreeMap::from([(1, Share { peak_mib: 900, budget_mib: 1000 })]);
        let check = |used: [Option<u64>; 2]| check_cards(&[1], &shares, &used).map_err(|error| error.to_string());
        assert_eq!(check([None, Some(950)]), Ok(None));
        assert!(check([Some(300), Some(950)]).unwrap_err().contains("card 0"));
        assert!(check([None, Some(1200)]).unwrap().unwrap().contains("over its budget"));
        assert!(check([None, None]).unwrap().unwrap().contains("not checked"));
    }
}
