//! A finding as JSON. Its fields are part of the public contract.

use serde::{Serialize, Serializer};

use crate::check::lint::{Finding, Severity};
use crate::config::Span;

#[derive(Serialize)]
struct FindingJson<'a> {
    rule: &'a str,
    severity: Severity,
    #[serde(flatten)]
    place: Labelled<'a>,
    help: &'a str,
    profiles: &'a [String],
    related: Vec<Labelled<'a>>,
}

#[derive(Serialize)]
struct Labelled<'a> {
    message: &'a str,
    file: &'a str,
    line: usize,
    column: usize,
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = FindingJson {
            rule: self.rule,
            severity: self.severity,
            place: labelled(&self.span, &self.message),
            help: &self.help,
            profiles: &self.profiles,
            related: self.related.iter().map(|(span, label)| labelled(span, label)).collect(),
        };
        json.serialize(serializer)
    }
}

fn labelled<'a>(span: &'a Span, message: &'a str) -> Labelled<'a> {
    let (line, column) = span.start();
    Labelled { message, file: &span.source.name, line, column }
}
