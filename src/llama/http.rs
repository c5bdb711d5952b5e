//! llama-server's HTTP routes, as a supervisor on the same host uses them.

use std::time::Duration;

use serde_json::Value as Json;

use super::{Key, Settings};
use crate::address;

/// Enough for a reply's headers. The default of 128 KiB would be a third of a supervisor's own memory.
const BUFFER_BYTES: usize = 8 << 10;

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("{route} gave no answer: {cause}")]
    NoAnswer { route: String, cause: String },
    #[error("{route} answered {status}: {message}")]
    Status { route: String, status: u16, message: String },
}

impl HttpError {
    pub fn status(&self) -> Option<u16> {
        if let HttpError::Status { status, .. } = self { Some(*status) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    /// The request that it is working on.
    pub task: Option<i64>,
    /// Prompt tokens and generated tokens of its latest request, as far as the build counts them.
    pub tokens_done: u64,
    pub is_speculative: bool,
}

/// The URL that routes hang from, for a client that reaches the server's host by this name.
pub fn base_url(settings: &Settings, host: &str) -> String {
    let scheme = if settings.has(Key::SslCertFile) && settings.has(Key::SslKeyFile) { "https" } else { "http" };
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    let (port, prefix) =
        (settings.int(Key::Port).unwrap_or_default(), settings.text(Key::ApiPrefix).unwrap_or_default());
    format!("{scheme}://{host}:{port}{prefix}")
}

pub fn local_url(settings: &Settings) -> String {
    base_url(settings, address::from_same_host(settings.text(Key::Bind).unwrap_or("127.0.0.1")))
}

/// The keys in the text of a key file.
pub fn api_keys(text: &str) -> Vec<&str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
}

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    url: String,
    key: Option<String>,
}

impl Client {
    pub fn new(url: &str, key: Option<&str>) -> Client {
        // The certificate names the public address, and the server is known by owning its port instead.
        let tls = crate::tls::config().disable_verification(true).build();
        // A connection that is kept open holds one of the server's few HTTP threads.
        let config = ureq::Agent::config_builder().proxy(None).max_idle_connections(0).max_redirects(0).tls_config(tls);
        let config = config
            .max_response_header_size(BUFFER_BYTES)
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES);
        Client {
            agent: config.http_status_as_error(false).build().into(),
            url: url.into(),
            key: key.map(str::to_owned),
        }
    }

    pub fn get(&self, route: &str, timeout: Duration) -> Result<Json, HttpError> {
        read_json(route, self.request(self.agent.get(format!("{}{route}", self.url)), timeout).call())
    }

    pub fn post(&self, route: &str, body: &Json, timeout: Duration) -> Result<Json, HttpError> {
        let request = self.request(self.agent.post(format!("{}{route}", self.url)), timeout);
        read_json(route, request.content_type("application/json").send(body.to_string()))
    }

    /// Passes through the inference loop, so it shows a stuck one. It also wakes a sleeping server.
    pub fn slots(&self, timeout: Duration) -> Result<Vec<Slot>, HttpError> {
        Ok(self.get("/slots", timeout)?.as_array().into_iter().flatten().map(read_slot).collect())
    }

    pub fn is_sleeping(&self, timeout: Duration) -> Result<bool, HttpError> {
        Ok(self.get("/props", timeout)?["is_sleeping"] == true)
    }

    /// How far loading has come, from 0 to 1, on builds that say. Others refuse the route.
    pub fn load_progress(&self, timeout: Duration) -> Result<Option<f64>, HttpError> {
        use std::io::BufRead;
        const ROUTE: &str = "/models/sse";
        let response = self.request(self.agent.get(format!("{}{ROUTE}", self.url)), timeout).call();
        let response = match response {
            Ok(response) if response.status() == 200 => response,
            refused => return read_json(ROUTE, refused).map(|_| None),
        };
        let lines = std::io::BufReader::new(response.into_body().into_reader()).lines().map_while(Result::ok);
        let events = lines.filter_map(|line| serde_json::from_str::<Json>(line.strip_prefix("data:")?).ok());
        Ok(events.filter_map(|event| overall_progress(&event["data"]["progress"])).last())
    }

    fn request<B>(&self, request: ureq::RequestBuilder<B>, timeout: Duration) -> ureq::RequestBuilder<B> {
        let request = request.config().timeout_global(Some(timeout)).build();
        match &self.key {
            Some(key) => request.header("Authorization", format!("Bearer {key}")),
            None => request,
        }
    }
}

fn read_json(route: &str, response: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Result<Json, HttpError> {
    let no_answer = |error: ureq::Error| HttpError::NoAnswer { route: route.into(), cause: error.to_string() };
    let mut response = response.map_err(no_answer)?;
    let bytes = response.body_mut().read_to_vec().map_err(no_answer)?;
    let text = String::from_utf8_lossy(&bytes);
    let body: Json = serde_json::from_str(&text).unwrap_or_default();
    if response.status().is_success() {
        return Ok(body);
    }
    let message = body["error"]["message"].as_str().unwrap_or(&text).chars().take(200).collect();
    Err(HttpError::Status { route: route.into(), status: response.status().as_u16(), message })
}

fn read_slot(slot: &Json) -> Slot {
    // Older builds give one object here, and newer ones a list of them.
    let next_token = slot["next_token"].get(0).unwrap_or(&slot["next_token"]);
    let counters = [&slot["n_prompt_tokens_processed"], &next_token["n_decoded"]];
    Slot {
        task: (slot["is_processing"] == true).then(|| slot["id_task"].as_i64().unwrap_or_default()),
        tokens_done: counters.into_iter().filter_map(Json::as_u64).sum(),
        is_speculative: slot["speculative"] == true,
    }
}

/// The model, a draft and a projector load as stages, each from 0 to 1.
fn overall_progress(progress: &Json) -> Option<f64> {
    let stages = progress["stages"].as_array()?;
    let done = stages.iter().position(|stage| *stage == progress["current"])?;
    Some((done as f64 + progress["value"].as_f64()?) / stages.len() as f64)
}
