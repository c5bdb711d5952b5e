//! Any bytes as a request to the gateway: a line with its query, and then its body, read as each type of content.
#![no_main]

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use llama_fleet::host::gateway::request;

const TYPES: [&str; 4] =
    ["", "application/json", "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"];

fuzz_target!(|data: &[u8]| {
    let (query, body) = data.split_at(data.iter().position(|byte| *byte == b'\n').unwrap_or(0));
    let (query, body) = (String::from_utf8_lossy(query), Bytes::copy_from_slice(body));
    for content_type in TYPES {
        let _ = request::read(content_type, &query, &body);
    }
    // The gateway must find the model that a server would.
    if let Ok(json) = serde_json::from_slice::<serde_json::Value>(&body)
        && let Some(model) = json["model"].as_str().filter(|model| (1..512).contains(&model.len()))
    {
        assert_eq!(request::read("", &query, &body).unwrap().model.as_deref(), Some(model));
    }
});
