//! What is wrong with the files themselves. Lint reports each fault under a rule of the same name.

use super::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Syntax,
    DuplicateKey,
    UnknownKey,
    InvalidValue,
    MissingKey,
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

    pub fn duplicate(span: &Span, first: &Span, message: impl Into<String>) -> Problem {
        let related = Some((first.clone(), "first here".into()));
        Problem { related, ..Problem::new(Fault::DuplicateKey, span, message, "keep one of the two") }
    }
}
