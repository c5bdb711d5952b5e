//! What lint reports, as plain data.

use serde::{Serialize, Serializer};

use crate::config::Span;
use crate::estimate::Shortfall;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Severity {
    /// It will not start, or will be badly wrong.
    Error,
    /// It is probably not what was meant.
    Warning,
    Note,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
    pub help: String,
    /// The line that set the value, in whichever file that is.
    pub span: Span,
    /// Other places that are part of it, each with a label.
    pub related: Vec<(Span, String)>,
    /// The profiles that it is about. Any of them may `allow` it.
    pub profiles: Vec<String>,
    /// Set if all that it says is that the servers do not fit.
    pub shortfall: Option<Shortfall>,
}

impl Finding {
    pub fn with_severity(&mut self, severity: Severity) -> &mut Finding {
        self.severity = severity;
        self
    }

    /// For a fault that is milder on some builds or in some settings.
    pub fn warning_if(&mut self, is_mild: bool) -> &mut Finding {
        if is_mild { self.with_severity(Severity::Warning) } else { self }
    }

    pub fn with_related(&mut self, span: &Span, label: impl Into<String>) -> &mut Finding {
        if *span != self.span && !span.bytes.is_empty() && self.related.iter().all(|(known, _)| known != span) {
            self.related.push((span.clone(), label.into()));
        }
        self
    }

    pub fn about<'a>(&mut self, profiles: impl IntoIterator<Item = &'a str>) -> &mut Finding {
        self.profiles.extend(profiles.into_iter().map(str::to_owned));
        self
    }
}

/// A check that lacked a fact. It is not a pass.
#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    pub rule: &'static str,
    pub profile: String,
    /// With the command that supplies the fact.
    pub reason: String,
}

/// Its fields are part of the public contract.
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
