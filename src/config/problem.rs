//! What is wrong with the files themselves. Lint reports each fault under a rule of the same name.

use super::Span;

/// Without quotes, it marks a value that is still to be filled in.
pub const TODO: &str = "TODO";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Syntax,
    DuplicateKey,
    UnknownKey,
    InvalidValue,
    MissingKey,
    Todo,
    UnknownName,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub fault: Fault,
    pub span: Span,
    pub message: String,
    pub help: String,
    /// Another place that is part of the problem, with a label.
    pub related: Option<(Span, String)>,
}

impl Problem {
    pub fn new(fault: Fault, span: &Span, message: impl Into<String>, help: impl Into<String>) -> Problem {
        Problem { fault, span: span.clone(), message: message.into(), help: help.into(), related: None }
    }

    /// The comment beside a `TODO` says what belongs there.
    pub fn todo(span: &Span, subject: &str, expected: &str) -> Problem {
        let rest_of_line = span.source.text[span.bytes.end..].lines().next().unwrap_or_default();
        let remark = rest_of_line.split_once(" #").map(|(_, remark)| remark.trim().to_owned());
        let help = remark.unwrap_or_else(|| format!("replace `{TODO}` with {expected}"));
        Problem::new(Fault::Todo, span, format!("{subject} is still to be filled in"), help)
    }

    pub fn duplicate(span: &Span, first: &Span, message: impl Into<String>) -> Problem {
        let related = Some((first.clone(), "first here".into()));
        Problem { related, ..Problem::new(Fault::DuplicateKey, span, message, "keep one of the two") }
    }
}
