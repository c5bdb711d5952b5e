//! Finds the model that a request is for, and the conversation that it belongs to. Nothing here changes its bytes.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use hyper::HeaderMap;
use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

/// No alias is longer, and an error repeats the name.
const LONGEST_NAME: usize = 512;
/// A text that is not a list of messages grows at its end, so its start tells it from others.
const OPENING_BYTES: usize = 1024;
const CONVERSATION_HEADERS: [&str; 4] = ["x-conversation-id", "x-claude-code-session-id", "session-id", "session_id"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Asked {
    pub model: Option<String>,
    pub wants_stream: bool,
    /// The same for each turn of a conversation.
    pub conversation: Option<u64>,
}

/// An error says what is wrong with the body. A model in the body comes before one in the query.
pub fn read(content_type: &str, query: &str, body: &Bytes) -> Result<Asked, String> {
    let text = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body).trim_ascii_start();
    // llama-server reads JSON whatever the type says, and `curl -d` says that it is a form.
    let is_json = matches!(text.first(), Some(b'{' | b'[')) || (!text.is_empty() && content_type.contains("json"));
    let mut asked = match multer::parse_boundary(content_type) {
        Ok(boundary) => of_multipart(body, boundary).map_err(|error| format!("the form cannot be read: {error}"))?,
        Err(_) if is_json => of_json(text).map_err(|error| format!("the body is not a JSON object: {error}"))?,
        Err(_) if content_type.contains("urlencoded") => Asked { model: in_form(text), ..Asked::default() },
        Err(_) => Asked::default(),
    };
    asked.model = asked.model.filter(|model| !model.is_empty()).or_else(|| in_form(query.as_bytes()));
    asked.model.iter_mut().for_each(|model| model.truncate(model.floor_char_boundary(LONGEST_NAME)));
    Ok(asked)
}

/// What a client itself calls its conversation.
pub fn conversation_in(headers: &HeaderMap, query: &str) -> Option<u64> {
    let in_header = CONVERSATION_HEADERS.iter().find_map(|name| headers.get(*name)?.to_str().ok().map(Cow::from));
    let in_query = || form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "conv_id").map(|(_, id)| id);
    in_header.or_else(in_query).map(|id| digest(&[&id]))
}

fn in_form(form: &[u8]) -> Option<String> {
    form_urlencoded::parse(form)
        .find(|(name, value)| name == "model" && !value.is_empty())
        .map(|(_, model)| model.into())
}

fn of_multipart(body: &Bytes, boundary: String) -> multer::Result<Asked> {
    let mut form = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body.clone())]), boundary);
    let find = async {
        while let Some(field) = form.next_field().await? {
            if field.name() == Some("model") {
                return Ok(Asked { model: Some(field.text().await?.trim().into()), ..Asked::default() });
            }
        }
        Ok(Asked::default())
    };
    // All of it is there, so it never has to wait.
    find.now_or_never().unwrap_or(Err(multer::Error::IncompleteStream))
}

fn of_json(body: &[u8]) -> serde_json::Result<Asked> {
    let fields: Fields = serde_json::from_slice(body)?;
    let model = fields.get("model").map(serde_json::from_str::<Option<String>>).transpose();
    let model = model.map_err(|_| serde::de::Error::custom("`model` must be a string"))?.flatten();
    Ok(Asked { model, wants_stream: fields.get("stream") == Some("true"), conversation: conversation_of(&fields) })
}

/// Through the first user message, since agents share their system prompt.
fn conversation_of(fields: &Fields) -> Option<u64> {
    if let Some(key) = fields.get("prompt_cache_key").filter(|key| *key != "null") {
        return Some(digest(&[key]));
    }
    let text = ["messages", "input", "prompt"].iter().find_map(|name| fields.get(name))?;
    let mut opening = Vec::from_iter(fields.get("system").or(fields.get("instructions")));
    let mut rest = text.strip_prefix('[').unwrap_or_default();
    // One at a time, so that the rest of a long conversation is not read again.
    while let Some(Ok(message)) = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next() {
        let Ok(parts) = serde_json::from_str::<Fields>(message.get()) else { break };
        opening.extend(parts.get("content"));
        if parts.get("role") == Some("\"user\"") || opening.len() > 16 {
            return Some(digest(&opening));
        }
        rest = rest.trim_start()[message.get().len()..].trim_start().strip_prefix(',').unwrap_or_default();
    }
    opening.push(&text[..text.floor_char_boundary(OPENING_BYTES)]);
    Some(digest(&opening))
}

fn digest(texts: &[&str]) -> u64 {
    let mut hasher = DefaultHasher::new();
    texts.hash(&mut hasher);
    hasher.finish()
}

/// The few fields of an object that matter here, still as JSON. Of two with one name the last counts, as in llama-server.
struct Fields<'a>([Option<&'a str>; FIELDS.len()]);

const FIELDS: [&str; 10] =
    ["model", "stream", "prompt_cache_key", "system", "instructions", "messages", "input", "prompt", "role", "content"];

impl<'a> Fields<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        self.0[FIELDS.iter().position(|field| *field == name)?]
    }
}

impl<'a> Deserialize<'a> for Fields<'a> {
    fn deserialize<D: serde::Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields([None; FIELDS.len()]))
    }
}

impl<'a> Visitor<'a> for Fields<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            if let Some(index) = FIELDS.iter().position(|field| *field == name) {
                self.0[index] = Some(value.get());
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked(content_type: &str, query: &str, body: &str) -> Result<Asked, String> {
        read(content_type, query, &Bytes::from(body.to_owned()))
    }

    #[test]
    fn the_model_is_found_in_json_a_form_or_the_query() {
        const FORM: &str = "application/x-www-form-urlencoded";
        let multipart = "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nname=\"model\"\r\n\
                         --b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\na b\r\n--b--\r\n";
        let cases = [
            (FORM, "model=other", r#" {"x": {"model": "inner"}, "model": "first", "mod\u0065l": "a\u0020b"}"#),
            ("multipart/form-data; boundary=b", "", multipart),
            (FORM, "", "x=1&model=a+b"),
            ("application/json", "model=a%20b", r#"{"model": null}"#),
            ("", "model=a+b", ""),
        ];
        for (content_type, query, body) in cases {
            assert_eq!(asked(content_type, query, body).unwrap().model.as_deref(), Some("a b"), "{body}");
        }
    }

    #[test]
    fn a_body_that_cannot_be_read_says_why() {
        for (body, cause) in
            [("{\"model\": \"a\"", "EOF"), ("[1]", "an object"), ("{\"model\": 3}", "a string"), ("no", "JSON")]
        {
            assert!(asked("application/json", "", body).unwrap_err().contains(cause), "{body}");
        }
        let deep = format!(r#"{{"model": "a", "x": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        assert!(asked("", "", &deep).is_ok());
    }

    #[test]
    fn a_conversation_is_its_start_through_the_first_user_message() {
        let of = |first: &str, rest: &str| {
            let messages =
                format!(r#"[ {{"role": "system", "content": "s"}} , {{"role": "user", "content": "{first}"}}{rest}]"#);
            asked("", "", &format!(r#"{{"stream": true, "messages": {messages}}}"#)).unwrap()
        };
        assert_eq!(
            of("a", ""),
            of("a", r#", {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}"#)
        );
        assert_ne!(of("a", "").conversation, of("b", "").conversation);
        assert!(of("a", "").wants_stream);
    }
}
