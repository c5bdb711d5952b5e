//! The gateway's own errors, in the shape of the API that was asked.

use hyper::StatusCode;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Malformed(String),
    #[error("the request names no model; set `model` to one of: {}", .0.join(", "))]
    NoModel(Vec<String>),
    #[error("Invalid API Key")]
    Unauthorized,
    #[error("the gateway does not pass on routes that change a server; its profile can have `direct: true`")]
    Administrative,
    #[error("there is no model `{model}`; the models are: {}{unseen}", .known.join(", "))]
    UnknownModel { model: String, known: Vec<String>, unseen: String },
    #[error("the request's body came too slowly")]
    TooSlow,
    #[error("the request's body is larger than {0} MiB")]
    TooLarge(usize),
    #[error("the server ended twice while it had this request: {0}")]
    Lost(String),
    #[error("{0}")]
    Busy(String),
    /// For a peer, which does the waiting and the retrying itself. It says whether a server has had the request.
    #[error("the model is not being served here now")]
    PassedOver { was_sent: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenAi,
    Responses,
    Anthropic,
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Refusal::Malformed(_) | Refusal::NoModel(_) => StatusCode::BAD_REQUEST,
            Refusal::Unauthorized => StatusCode::UNAUTHORIZED,
            Refusal::Administrative => StatusCode::FORBIDDEN,
            Refusal::UnknownModel { .. } => StatusCode::NOT_FOUND,
            Refusal::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Refusal::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::Lost(_) => StatusCode::BAD_GATEWAY,
            Refusal::Busy(_) | Refusal::PassedOver { .. } => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl Api {
    pub fn of(path: &str) -> Api {
        if path.contains("/v1/messages") {
            Api::Anthropic
        } else if path.ends_with("/responses") {
            Api::Responses
        } else {
            Api::OpenAi
        }
    }

    pub fn error(self, status: StatusCode, message: &str) -> Value {
        let (openai, anthropic) = match status.as_u16() {
            401 => ("authentication_error", "authentication_error"),
            403 => ("permission_error", "permission_error"),
            404 => ("not_found_error", "not_found_error"),
            413 => ("invalid_request_error", "request_too_large"),
            503 => ("unavailable_error", "overloaded_error"),
            500.. => ("server_error", "api_error"),
            _ => ("invalid_request_error", "invalid_request_error"),
        };
        match self {
            Api::Anthropic => json!({"type": "error", "error": {"type": anthropic, "message": message}}),
            _ => json!({"error": {"code": status.as_u16(), "message": message, "type": openai}}),
        }
    }

    /// For a stream whose status has already been sent.
    pub fn error_event(self, status: StatusCode, message: &str) -> String {
        let mut error = self.error(status, message);
        if self == Api::Responses {
            let code = error["error"]["type"].clone();
            error = json!({"type": "error", "code": code, "message": message, "error": error["error"]});
        }
        format!("{}data: {error}\n\n", if self == Api::OpenAi { "" } else { "event: error\n" })
    }
}
