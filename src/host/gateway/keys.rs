//! Checks API keys against their files, as those are now.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::base::{expand_home, text};
use crate::deploy::{KeySource, MAX_SECRET_BYTES, Stamp};
use crate::host::probe::stamps;
use crate::llama::http::named_api_keys;

pub const API_KEY_HEADER: &str = "x-api-key";
/// An editor empties or removes a file before it writes it. Past this, a file with no key admits nobody.
const WHILE_REWRITTEN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct KeyFiles(RefCell<BTreeMap<KeySource, KeyFile>>);

#[derive(Default)]
struct KeyFile {
    stamp: Option<Stamp>,
    keys: Rc<[ApiKey]>,
    /// With when it was first met.
    problem: Option<(String, Instant)>,
}

struct ApiKey {
    text: String,
    /// Digests have one length, so comparing them tells nothing of a key's.
    digest: [u8; 32],
    name: Rc<str>,
}

impl KeyFiles {
    /// The name of the key that a request has, which is empty if it has none. `None` if it is not admitted.
    pub fn admit(&self, sources: &[KeySource], home: &str, headers: &HeaderMap) -> Option<Rc<str>> {
        if sources.is_empty() {
            return Some("".into());
        }
        let bearer = headers.get(AUTHORIZATION).map(|value| without_scheme(value.as_bytes()));
        let offered = bearer.into_iter().chain(headers.get(API_KEY_HEADER).map(|value| value.as_bytes()));
        let mut found = None;
        for digest in offered.map(|key| <[u8; 32]>::from(Sha256::digest(key))) {
            for source in sources {
                // Every key is compared, wherever the right one stands.
                for key in self.keys(source, home).iter().filter(|key| key.digest.ct_eq(&digest).into()) {
                    found = Some(key.name.clone());
                }
            }
        }
        found
    }

    pub fn first_in(&self, path: &str, home: &str) -> Option<String> {
        self.keys(&KeySource::File(path.into()), home).first().map(|key| key.text.clone())
    }

    pub fn problem(&self, source: &KeySource, home: &str) -> Option<String> {
        self.keys(source, home);
        self.0.borrow().get(source)?.problem.as_ref().map(|(problem, _)| problem.clone())
    }

    fn keys(&self, source: &KeySource, home: &str) -> Rc<[ApiKey]> {
        let mut files = self.0.borrow_mut();
        let file = files.entry(source.clone()).or_default();
        match source {
            KeySource::List(list) if file.keys.is_empty() => file.keys = parse(source, list),
            KeySource::List(_) => {}
            KeySource::File(path) | KeySource::ListFile(path) => file.refresh(source, expand_home(path, home).into()),
        }
        file.keys.clone()
    }
}

impl KeyFile {
    fn refresh(&mut self, source: &KeySource, path: PathBuf) {
        let stamp = stamps::of_file(&path);
        if stamp.is_some() && stamp == self.stamp && self.problem.is_none() {
            return;
        }
        self.stamp = stamp;
        let problem = match text::read(&path, MAX_SECRET_BYTES).map(|text| parse(source, &text)) {
            Ok(keys) if !keys.is_empty() => return (self.keys, self.problem) = (keys, None),
            Ok(_) => format!("{} holds no key, so nobody is admitted", path.display()),
            Err(error) => format!("cannot read {}, so nobody is admitted: {error}", path.display()),
        };
        if self.problem.get_or_insert((problem, Instant::now())).1.elapsed() > WHILE_REWRITTEN || is_settled(&path) {
            self.keys = Rc::default();
        }
    }
}

/// Whether the file, or its folder if it is gone, was last changed too long ago for that to be still going on.
fn is_settled(path: &std::path::Path) -> bool {
    let changed = path.ancestors().find_map(|path| path.metadata().ok()?.modified().ok());
    changed.and_then(|time| time.elapsed().ok()).is_none_or(|age| age > WHILE_REWRITTEN)
}

fn parse(source: &KeySource, text: &str) -> Rc<[ApiKey]> {
    let named = match source {
        KeySource::File(_) => named_api_keys(text),
        _ => text.split(',').map(str::trim).filter(|key| !key.is_empty()).map(|key| (key, "")).collect(),
    };
    named
        .into_iter()
        .map(|(key, name)| ApiKey { text: key.into(), digest: Sha256::digest(key).into(), name: name.into() })
        .collect()
}

/// llama-server takes a bare key there too.
fn without_scheme(authorization: &[u8]) -> &[u8] {
    match authorization.split_at_checked("Bearer ".len()) {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case(b"Bearer ") => key.trim_ascii(),
        _ => authorization,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_by_either_header_and_by_its_file_as_it_is_now() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (files, sources) = (KeyFiles::default(), [KeySource::File(file.path().display().to_string())]);
        let admit = |name: &'static str, value: &str| {
            let headers = HeaderMap::from_iter([(name.try_into().unwrap(), value.parse().unwrap())]);
            files.admit(&sources, "", &headers).map(|name| name.to_string())
        };
        std::fs::write(&file, "\u{feff}# keys\r\nfirst  # laptop\r\nse#cond\r\n").unwrap();
        assert_eq!(admit("authorization", "bearer first").as_deref(), Some("laptop"));
        assert_eq!(admit("x-api-key", "se#cond").as_deref(), Some(""));
        assert_eq!([admit("x-api-key", "firs"), admit("x-api-key", ""), admit("cookie", "first")], [None, None, None]);

        std::fs::write(&file, "third").unwrap();
        assert_eq!([admit("x-api-key", "first").is_some(), admit("x-api-key", "third").is_some()], [false, true]);
        std::fs::write(&file, "").unwrap();
        file.as_file().set_modified(std::time::SystemTime::now() - WHILE_REWRITTEN * 2).unwrap();
        assert_eq!([admit("x-api-key", "third"), admit("x-api-key", "")], [None, None]);
    }
}
