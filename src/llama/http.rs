//! llama-server's HTTP routes: where they are, and what they answer.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{Key, Settings};
use crate::base::address;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServiceKind {
    Completion,
    Embedding,
    Rerank,
}

impl ServiceKind {
    pub fn of(settings: &Settings) -> ServiceKind {
        if settings.is_on(Key::Reranking) || settings.text(Key::Pooling) == Some("rank") {
            ServiceKind::Rerank
        } else if settings.is_on(Key::Embeddings) {
            ServiceKind::Embedding
        } else {
            ServiceKind::Completion
        }
    }

    /// The route and the body that have a server read this text, and do as little else as it can.
    pub fn request(self, text: &str) -> (&'static str, Json) {
        match self {
            ServiceKind::Completion => ("/completion", json!({"prompt": text, "n_predict": 1, "temperature": 0})),
            ServiceKind::Embedding => ("/embedding", json!({"content": text})),
            ServiceKind::Rerank => ("/rerank", json!({"query": "a", "documents": [text]})),
        }
    }
}

/// `content` is the one message: a text, or a list of parts.
pub fn chat_request(content: impl Into<Json>, max_tokens: u32) -> (&'static str, Json) {
    let messages = json!([{"role": "user", "content": content.into()}]);
    ("/v1/chat/completions", json!({"messages": messages, "temperature": 0, "max_tokens": max_tokens}))
}

#[derive(Clone, Copy, Debug)]
pub enum SlotAction {
    Save,
    Restore,
}

impl SlotAction {
    /// The route and the body, for a file under `slot_save_path`; and the field of the reply that counts its tokens.
    pub fn request(self, slot: u64, file: &str) -> (String, Json, &'static str) {
        let (action, tokens) = match self {
            SlotAction::Save => ("save", "n_saved"),
            SlotAction::Restore => ("restore", "n_restored"),
        };
        (format!("/slots/{slot}?action={action}"), json!({"filename": file}), tokens)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    /// The request that it is working on.
    pub task: Option<i64>,
    /// Prompt tokens and generated tokens of its latest request, as far as the build counts them.
    pub tokens_done: u64,
    /// These are `None` where the build does not say.
    pub tokens_held: Option<u64>,
    pub is_speculative: Option<bool>,
}

/// The URL that routes hang from, for a client that reaches the server's host by this name.
pub fn base_url(settings: &Settings, host: &str) -> String {
    let is_tls = settings.has(Key::SslCertFile) && settings.has(Key::SslKeyFile);
    let port = settings.int(Key::Port).unwrap_or_default() as u16;
    address::url(is_tls, host, port) + settings.text(Key::ApiPrefix).unwrap_or_default()
}

pub fn local_url(settings: &Settings) -> String {
    base_url(settings, address::from_same_host(settings.text(Key::Bind).unwrap_or("127.0.0.1")))
}

/// The keys in the text of a key file.
pub fn api_keys(text: &str) -> Vec<&str> {
    named_api_keys(text).into_iter().map(|(key, _)| key).collect()
}

/// Each with the `# NAME` that follows it, if one does.
pub fn named_api_keys(text: &str) -> Vec<(&str, &str)> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let split = lines.map(|line| line.split_once(" #").or(line.split_once("\t#")).unwrap_or((line, "")));
    split.map(|(key, name)| (key.trim(), name.trim())).collect()
}

/// ik_llama.cpp numbers a slot's state, with 0 for idle. `None` where the build says it in neither way.
pub fn is_slot_busy(slot: &Json) -> Option<bool> {
    slot["is_processing"].as_bool().or(slot["state"].as_u64().map(|state| state != 0))
}

pub fn read_slot(slot: &Json) -> Slot {
    // Older builds give one object here, and newer ones a list of them.
    let next_token = slot["next_token"].get(0).unwrap_or(&slot["next_token"]);
    let counters = [&slot["n_prompt_tokens_processed"], &next_token["n_decoded"]];
    Slot {
        task: (is_slot_busy(slot) == Some(true)).then(|| slot["id_task"].as_i64().unwrap_or_default()),
        tokens_done: counters.into_iter().filter_map(Json::as_u64).sum(),
        tokens_held: slot["n_prompt_tokens"].as_u64().or(slot["n_past"].as_u64()),
        is_speculative: slot["speculative"].as_bool(),
    }
}

/// The model, a draft and a projector load as stages, each from 0 to 1.
pub fn overall_progress(progress: &Json) -> Option<f64> {
    let stages = progress["stages"].as_array()?;
    let done = stages.iter().position(|stage| *stage == progress["current"])?;
    Some((done as f64 + progress["value"].as_f64()?) / stages.len() as f64)
}
