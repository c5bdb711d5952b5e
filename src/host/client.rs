//! Asks a llama-server on the same host.

use std::time::Duration;

use serde_json::Value as Json;

use crate::llama::http::{Slot, overall_progress, read_slot};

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

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    url: String,
    key: Option<String>,
}

impl Client {
    pub fn new(url: &str, key: Option<&str>) -> Client {
        // The certificate names the public address, and the server is known by owning its port instead.
        let tls = crate::base::tls::config().disable_verification(true).build();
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
    tracing::debug!("{route} answered {}", response.status());
    let bytes = response.body_mut().read_to_vec().map_err(no_answer)?;
    let text = String::from_utf8_lossy(&bytes);
    let body: Json = serde_json::from_str(&text).unwrap_or_default();
    if response.status().is_success() {
        return Ok(body);
    }
    let message = body["error"]["message"].as_str().unwrap_or(&text).chars().take(200).collect();
    Err(HttpError::Status { route: route.into(), status: response.status().as_u16(), message })
}
