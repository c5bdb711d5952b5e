//! What a new server is asked, and what it must say.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use serde_json::{Value, json};

use crate::deploy::{Expect, ServerSpec, ServiceKind, Status};
use crate::host::client::{Client, HttpError};
use crate::llama::Key;
use crate::llama::http::{chat_request, is_slot_busy};

/// Real servers have run at 0.2 tokens a second. One that stalls is ended by its supervisor long before this.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(3600);
/// Room for a model that thinks first.
const ANSWER_TOKENS: u32 = 512;
const PROBE_TOKENS: u32 = 4;
/// What a template may add to an input that has to fit in one ubatch.
const TEMPLATE_TOKENS: u64 = 96;
/// Each query with its document. A reranker whose scores are noise puts all four first once in 256 times.
const RANKED: [(&str, &str); 4] = [
    ("Which planet is closest to the sun?", "Mercury is the planet closest to the sun."),
    ("How many legs does a spider have?", "A spider has eight legs."),
    ("Who wrote Hamlet?", "Hamlet was written by William Shakespeare."),
    ("At what temperature does water boil?", "Water boils at a temperature of 100 degrees Celsius."),
];
const PROMPT: &str = "The capital of France is";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    Answer,
    FullBatch,
    Image,
    Alias,
    Shape,
    Busyness,
    Speculation,
    Key,
}

impl Question {
    pub fn subject(self) -> &'static str {
        match self {
            Question::Answer => "its answer",
            Question::FullBatch => "a full ubatch",
            Question::Image => "its projector",
            Question::Alias => "its alias",
            Question::Shape => "its slots and context",
            Question::Busyness => "its `/slots`",
            Question::Speculation => "speculation",
            Question::Key => "its API key",
        }
    }

    pub fn takes_a_slot(self) -> bool {
        matches!(self, Question::Answer | Question::FullBatch | Question::Image)
    }
}

/// A server, and all that is expected of it.
#[derive(Clone)]
pub struct Subject {
    client: Client,
    /// Where it has keys, a client without one.
    stranger: Option<Client>,
    pub port: u16,
    pub expect: Expect,
    has_projector: bool,
    /// On a card, where buffers reach their full size only with a full one.
    ubatch: Option<u64>,
}

/// A warning, or nothing to say.
type Verdict = Result<Option<String>>;

impl Subject {
    pub fn new(client: Client, has_key: bool, server: &ServerSpec, status: &Status) -> Subject {
        let (settings, mut expect) = (status.launch.settings(), server.expect.clone());
        if status.launch.name != server.launch.name {
            expect.alias = settings.text(Key::Alias).unwrap_or_default().into();
        }
        Subject {
            client,
            stranger: has_key.then(|| Client::new(&status.local_url, None)),
            port: status.local_url.parse::<hyper::Uri>().ok().and_then(|url| url.port_u16()).unwrap_or(server.port),
            has_projector: settings.has(Key::Mmproj) && expect.service == ServiceKind::Completion,
            ubatch: (!server.launch.gpus.is_empty()).then(|| settings.int(Key::UbatchSize).unwrap_or(512) as u64),
            expect,
        }
    }

    pub fn questions(&self) -> Vec<Question> {
        let optional = [
            (Question::FullBatch, self.ubatch.is_some()),
            (Question::Image, self.has_projector),
            (Question::Speculation, self.expect.is_speculative),
            (Question::Key, self.stranger.is_some()),
        ];
        let mut questions = vec![Question::Answer, Question::Alias, Question::Shape, Question::Busyness];
        questions.extend(optional.into_iter().filter_map(|(question, applies)| applies.then_some(question)));
        questions
    }

    pub fn ask(&self, question: Question) -> Verdict {
        match (question, self.expect.service, &self.expect.prompt) {
            (Question::Answer, ServiceKind::Completion, Some(prompt)) => self.chat(prompt),
            (Question::Answer, ServiceKind::Completion, None) => self.completion(),
            (Question::Answer, ServiceKind::Embedding, prompt) => self.embedding(prompt.as_deref().unwrap_or(PROMPT)),
            (Question::Answer, ServiceKind::Rerank, _) => self.ranking(),
            (Question::FullBatch, ..) => self.full_batch(),
            (Question::Image, ..) => self.image(),
            (Question::Alias, ..) => self.alias(),
            (Question::Shape, ..) => self.shape(),
            (Question::Busyness, ..) => self.busyness(),
            (Question::Speculation, ..) => self.speculation(),
            (Question::Key, ..) => self.key(),
        }
    }

    /// A build may say that it has loaded a moment before it acts so.
    fn once_ready<T>(request: impl Fn() -> Result<T, HttpError>) -> Result<T, HttpError> {
        for _ in 0..100 {
            match request() {
                Err(error) if error.status() == Some(503) => std::thread::sleep(Duration::from_millis(50)),
                result => return result,
            }
        }
        request()
    }

    fn get(&self, route: &str) -> Result<Value, HttpError> {
        Subject::once_ready(|| self.client.get(route, ANSWER_TIMEOUT))
    }

    fn post(&self, (route, mut body): (&str, Value)) -> Result<Value, HttpError> {
        // Newer builds give a freed slot to a request that names it, before all that have waited longer.
        body["id_slot"] = 0.into();
        Subject::once_ready(|| self.client.post(route, &body, ANSWER_TIMEOUT))
    }

    fn alias(&self) -> Verdict {
        let (models, alias) = (self.get("/v1/models")?, &self.expect.alias);
        let id = models["data"][0]["id"].as_str().unwrap_or_default();
        // Newer builds read an alias as a list, and take one of its names for the id.
        ensure!(id == alias || alias.split(',').any(|name| name.trim() == id), "it calls itself `{id}`, not `{alias}`");
        Ok(None)
    }

    fn shape(&self) -> Verdict {
        let props = self.get("/props")?;
        let slots = props["total_slots"].as_u64().unwrap_or_default();
        ensure!(slots == self.expect.slots, "it has {slots} slots, not {}", self.expect.slots);
        let context = props["default_generation_settings"]["n_ctx"].as_u64().unwrap_or_default();
        if let Some(expected) = self.expect.ctx_per_slot.filter(|&expected| expected != context) {
            bail!("each slot has a context of {context}, not {expected}");
        }
        Ok(None)
    }

    /// A build whose slots always look idle would have its requests cut by every stop.
    fn busyness(&self) -> Verdict {
        let slots = self.get("/slots").unwrap_or_default();
        ensure!(
            slots.get(0).is_none_or(|slot| is_slot_busy(slot).is_some()),
            "its `/slots` has neither `is_processing` nor `state`, so fleet cannot drain this fork; `slots: false` runs it without"
        );
        Ok(None)
    }

    fn speculation(&self) -> Verdict {
        match Subject::once_ready(|| self.client.slots(ANSWER_TIMEOUT)) {
            Err(error) if error.status() == Some(501) => {
                Ok(Some("speculation was not checked, since `slots` is off".into()))
            }
            slots => {
                let is_speculative = slots?.iter().filter_map(|slot| slot.is_speculative).max();
                ensure!(
                    is_speculative != Some(false),
                    "it serves without speculation; `fleet logs` shows why it was dropped"
                );
                Ok(is_speculative
                    .is_none()
                    .then(|| "speculation was not checked, since this build does not report it".into()))
            }
        }
    }

    fn key(&self) -> Verdict {
        let Some(stranger) = &self.stranger else { return Ok(None) };
        match Subject::once_ready(|| stranger.post("/tokenize", &json!({"content": "a"}), ANSWER_TIMEOUT)) {
            Err(error) if error.status() == Some(401) => Ok(None),
            Err(error @ HttpError::NoAnswer { .. }) => Err(error.into()),
            _ => bail!("it does not refuse a request that has no API key"),
        }
    }

    fn chat(&self, prompt: &str) -> Verdict {
        let reply = self.post(chat_request(prompt, ANSWER_TOKENS))?;
        let message = &reply["choices"][0]["message"];
        let parts = ["content", "reasoning_content"].map(|part| message[part].as_str().unwrap_or_default().trim());
        let answer =
            parts.into_iter().find(|part| !part.is_empty()).context("it gave an empty answer to `verify.prompt`")?;
        if let Some(expected) = &self.expect.answer {
            let shown: String = answer.chars().take(200).collect();
            ensure!(
                answer.to_lowercase().contains(&expected.to_lowercase()),
                "its answer does not hold {expected:?}: {shown:?}"
            );
        }
        Ok(None)
    }

    fn completion(&self) -> Verdict {
        let ask = |prompt: &str| {
            let request = json!({"prompt": prompt, "n_predict": PROBE_TOKENS, "temperature": 0, "return_tokens": true});
            self.post(("/completion", request))
        };
        // Some builds answer 500 when the sampled bytes happen not to be UTF-8, so one refusal proves nothing.
        let reply = ask(PROMPT).or_else(|error| if error.status().is_some() { ask("1, 2, 3,") } else { Err(error) })?;
        ensure!(reply["content"].is_string(), "it returned no completion");
        let tokens = reply["tokens"].as_array().map(Vec::as_slice).unwrap_or_default();
        let repeats = tokens.len() == PROBE_TOKENS as usize && tokens.iter().all(|token| *token == tokens[0]);
        Ok(repeats.then(|| {
            format!("it answers {}, as an unfinished download does; `verify` can make that a failure", reply["content"])
        }))
    }

    fn embedding(&self, text: &str) -> Verdict {
        let reply = self.post(ServiceKind::Embedding.request(text))?;
        ensure!(reply[0]["embedding"][0][0].is_number(), "it returned no embedding, or one that is not numbers");
        Ok(None)
    }

    fn ranking(&self) -> Verdict {
        let declared = self.expect.prompt.as_deref().zip(self.expect.answer.as_deref());
        for (query, right) in declared.map_or(RANKED.to_vec(), |pair| vec![pair]) {
            let wrong = RANKED.into_iter().map(|(_, document)| document).filter(|document| *document != right);
            let documents = Vec::from_iter([right].into_iter().chain(wrong));
            let reply = self.post(("/rerank", json!({"query": query, "documents": documents})))?;
            let results = reply["results"].as_array().map(Vec::as_slice).unwrap_or_default();
            let score = |index| results.iter().find(|result| result["index"] == index)?["relevance_score"].as_f64();
            let scores: Vec<f64> =
                (0..documents.len()).map(score).collect::<Option<_>>().context("it returned no relevance score")?;
            ensure!(
                scores[1..].iter().all(|wrong| *wrong < scores[0]),
                "it cannot tell a right document from a wrong one for {query:?}; its file may lack the classifier head"
            );
        }
        Ok(None)
    }

    fn full_batch(&self) -> Verdict {
        let (ubatch, context) = (self.ubatch.unwrap_or_default(), self.expect.ctx_per_slot.unwrap_or(u64::MAX));
        let words = match self.expect.service {
            ServiceKind::Completion => ubatch.min(context.saturating_sub(8)),
            _ => ubatch.min(context).saturating_sub(TEMPLATE_TOKENS),
        };
        // Each is one token. They differ, so that a mixture of experts uses many of its own.
        let cycle =
            ["the", "a", "of", "and", "to", "in", "is", "it", "you", "that", "was", "for", "on"].into_iter().cycle();
        let text = Vec::from_iter(cycle.take(words.max(1) as usize)).join(" ");
        as_used(Question::FullBatch, self.post(self.expect.service.request(&text)))
    }

    fn image(&self) -> Verdict {
        let modalities = &self.get("/props")?["modalities"];
        if modalities["vision"] == false {
            ensure!(modalities["audio"] == true, "it serves without its projector; `fleet logs` shows why");
            return Ok(Some("its projector was not tried, since it takes only audio".into()));
        }
        let parts = json!([{"type": "image_url", "image_url": {"url": colour_bars()}}, {"type": "text", "text": "What is this?"}]);
        as_used(Question::Image, self.post(chat_request(parts, 1)))
    }
}

/// A request that finds no room in the context shows no fault, and proves nothing.
fn as_used(question: Question, reply: Result<Value, HttpError>) -> Verdict {
    let subject = question.subject();
    match reply {
        Ok(_) => Ok(None),
        Err(HttpError::Status { message, .. })
            if ["ontext size", "too large"].iter().any(|mark| message.contains(mark)) =>
        {
            Ok(Some(format!("{subject} was not checked: {message}")))
        }
        Err(error) => Err(error).with_context(|| format!("it fails with {subject}")),
    }
}

/// A binary PPM, which llama.cpp reads like any other image.
fn colour_bars() -> String {
    const SIDE: usize = 224;
    let mut bytes = format!("P6 {SIDE} {SIDE} 255\n").into_bytes();
    for pixel in 0..SIDE * SIDE {
        let bar = pixel % SIDE * 8 / SIDE;
        bytes.extend([1, 2, 4].map(|colour| if bar & colour == 0 { 0 } else { 255 }));
    }
    format!("data:image/x-portable-pixmap;base64,{}", base64::engine::general_purpose::STANDARD.encode(bytes))
}
