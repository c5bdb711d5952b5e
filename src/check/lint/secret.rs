//! Keeps secrets out of reports.
//!
//! This reads raw text, because a file that does not parse is shown too.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Finding;
use crate::base::secret::{is_secret_name, looks_secret, places};
use crate::config::{Source, Span, is_host_path};

/// A shorter value would also be found inside a message's own words.
const SHORTEST_SOUGHT: usize = 4;

/// These are secrets whatever they hold. Under another name, a short value or a path is more likely a setting.
const ALWAYS: [&str; 2] = ["LLAMA_API_KEY", "HF_TOKEN"];
const SHORTEST_SECRET: usize = 8;

/// Whether a variable or a flag with this value is a secret.
pub fn is_secret(name: &str, text: &str) -> bool {
    let is_by_name = match ALWAYS.contains(&name) {
        true => !text.is_empty(),
        false => is_secret_name(name) && text.len() >= SHORTEST_SECRET && !is_host_path(text),
    };
    is_by_name || looks_secret(text)
}

/// Points each finding at a copy of its file with the secrets starred out, and takes them out of its words.
pub fn conceal(findings: &mut [Finding]) {
    let mut files: HashMap<*const Source, Concealed> = HashMap::new();
    for Finding { span, related, message, help, .. } in findings {
        for span in std::iter::once(span).chain(related.iter_mut().map(|(span, _)| span)) {
            let file = files.entry(Arc::as_ptr(&span.source)).or_insert_with(|| Concealed::new(&span.source));
            for secret in file.secrets() {
                (*message, *help) = (message.replace(secret, "***"), help.replace(secret, "***"));
            }
            *span = Span::new(&file.starred, span.bytes.clone());
        }
    }
}

struct Concealed {
    original: Arc<Source>,
    /// Of the same length, so that spans still hold.
    starred: Arc<Source>,
    places: Vec<Range<usize>>,
}

impl Concealed {
    fn new(source: &Arc<Source>) -> Concealed {
        let text = source.text.as_str();
        let places = places(text, is_secret_name);
        let mut bytes = text.as_bytes().to_vec();
        places.iter().for_each(|place| bytes[place.clone()].fill(b'*'));
        let starred = Source::new(&source.name, String::from_utf8_lossy(&bytes));
        Concealed { original: source.clone(), starred, places }
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        self.places
            .iter()
            .filter(|place| place.len() >= SHORTEST_SOUGHT)
            .map(|place| &self.original.text[place.clone()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starred(text: &str) -> String {
        Concealed::new(&Source::new("f", text)).starred.text.clone()
    }

    #[test]
    fn a_secret_is_starred_out_however_it_is_written() {
        for text in [
            "env: {HF_TOKEN: s3cret, A: 1}",
            "LLAMA_API_KEY: \"s3cret\"",
            "api-key: >\n  s3cret\n",
            "extra_args: [--api-key, s3cret, -c]",
            "extra_args:\n  - --api-key\n  - 's3cret'\n",
            "extra_args: --api-key=s3cret -c 8",
            "extra_args: '-hft s3cret'",
            "HTTPS_PROXY: http://op:s3cret@proxy:3128/",
        ] {
            assert_eq!(starred(text), text.replace("s3cret", "******"));
        }
    }

    #[test]
    fn the_name_of_a_file_is_not_a_secret() {
        let text = "api_key_file: /etc/k\nimage_max_tokens: 9\nenv: {HF_TOKEN: {file: /t}}\nssh: ssh://op@den:22\n";
        assert_eq!(starred(text), text);
    }
}
