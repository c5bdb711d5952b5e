//! What counts as a secret, and how one is kept out of reports.

use std::collections::HashMap;
use std::sync::Arc;

use super::Finding;
use crate::base::secret::{first_label, hide_by_look, is_secret_name, looks_secret, may_name_secret};
use crate::config::secrets::{Secret, secrets_in, without_secrets};
use crate::config::{Source, Span, is_host_path};
use crate::llama::{Key, parse_bool};

/// These are secrets whatever they hold. Under another name, a short value or a path is more likely a setting.
const ALWAYS: [&str; 2] = ["LLAMA_API_KEY", "HF_TOKEN"];
const SHORTEST_SECRET: usize = 8;
const STARS: &str = "***";

/// Whether a variable or a flag with this value is a secret, surely enough to fail lint.
pub fn is_secret(name: &str, text: &str) -> bool {
    let is_by_name = match ALWAYS.contains(&name) {
        true => !text.is_empty(),
        false => is_secret_name(name) && text.len() >= SHORTEST_SECRET && !is_host_path(text),
    };
    is_by_name || looks_secret(text)
}

/// Whether it might be one, which is enough to keep it out of an export. A random key may start with `/`.
pub fn may_be_secret(name: &str, text: &str) -> bool {
    let is_switch = text.is_empty() || parse_bool(text).is_some();
    is_secret(name, text) || (may_name_secret(name) && !is_switch) || first_label(text).is_some()
}

/// Points each finding at a copy of its file with the secrets starred out, and takes them out of its words.
pub fn conceal(findings: &mut [Finding]) {
    let mut files: HashMap<*const Source, Concealed> = HashMap::new();
    for finding in findings {
        let related = finding.related.iter_mut().map(|(span, label)| (span, label));
        for (span, words) in std::iter::once((&mut finding.span, &mut finding.message)).chain(related) {
            let file = files.entry(Arc::as_ptr(&span.source)).or_insert_with(|| Concealed::new(&span.source));
            *words = hide_by_look(&file.without_quotations(words, span));
            *span = Span::new(&file.starred, span.bytes.clone());
        }
        finding.help = hide_by_look(&finding.help);
    }
}

/// One line of a unit, or one flag with its value, as it may be shown.
pub fn conceal_setting(line: &str) -> String {
    let names_file = line.starts_with("--env-file ") || line.starts_with("LoadCredential=");
    match first_label(line).filter(|_| !names_file) {
        Some(label) => hide_by_look(&line[..label.end]) + STARS,
        None => hide_by_look(line),
    }
}

struct Concealed {
    original: Arc<Source>,
    starred: Arc<Source>,
    secrets: Vec<Secret>,
}

impl Concealed {
    fn new(source: &Arc<Source>) -> Concealed {
        let secrets = secrets_in(source);
        let starred = Source::new(&source.name, without_secrets(source, &secrets));
        Concealed { original: source.clone(), starred, secrets }
    }

    /// Messages quote a file between backticks. One about a secret's place may quote only its label, or a key of ours.
    fn without_quotations(&self, message: &str, span: &Span) -> String {
        let text = self.original.text.as_str();
        let touches = |place: &std::ops::Range<usize>| place.start < span.bytes.end && span.bytes.start < place.end;
        let touched = Vec::from_iter(self.secrets.iter().filter(|it| touches(&it.label) || touches(&it.value)));
        let (Some(first), Some(last)) = (message.find('`'), message.rfind('`')) else { return message.into() };
        if touched.iter().all(|secret| secret.label.is_empty()) {
            return message.into();
        }
        if touched.iter().any(|secret| text[secret.value.clone()].contains(['`', '\\'])) {
            // Where a quotation ends cannot be told.
            return format!("{}`{STARS}`{}", &message[..first], &message[last + 1..]);
        }
        let labels = Vec::from_iter(touched.iter().map(|secret| &text[secret.label.clone()]));
        let shown = |quoted: &str| match labels.iter().find(|label| !label.is_empty() && quoted.starts_with(**label)) {
            _ if Key::named(quoted).is_some() || self.is_shown_word(quoted, span) => quoted.to_owned(),
            Some(label) => format!("{label}{STARS}"),
            None => STARS.into(),
        };
        let parts = message.split('`').enumerate();
        Vec::from_iter(parts.map(|(index, part)| if index % 2 == 1 { shown(part) } else { part.into() })).join("`")
    }

    /// Whether the span's first line shows this word anyway.
    fn is_shown_word(&self, word: &str, span: &Span) -> bool {
        let line = &self.starred.text[self.starred.bytes_of_lines(span.line(), span.line())];
        line.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).any(|shown| shown == word)
    }
}
