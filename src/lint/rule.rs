//! What every rule declares.

use super::Severity;
use super::report::Sink;
use crate::config::Fault;
use crate::facts::Gap;
use crate::survey::{Server, Survey};

pub struct Rule {
    pub id: &'static str,
    /// That of its findings, unless one says otherwise.
    pub severity: Severity,
    /// What it finds, as one sentence.
    pub summary: &'static str,
    /// Why that matters, and the remedy.
    pub why: &'static str,
    /// Lines of a profile in the example fleet. A line `# NAME.yaml` starts another profile.
    pub bad: &'static str,
    pub good: &'static str,
    /// False where nothing could be deployed with the finding silenced.
    pub can_be_allowed: bool,
    pub(super) check: Check,
}

#[derive(Clone, Copy)]
pub(super) enum Check {
    /// Found while the files were read.
    Files(Fault),
    /// Looks at one server. When a fact is missing, it returns the gap and is listed as skipped.
    Server(fn(&Server, &mut Sink) -> Result<(), Gap>),
    Fleet(fn(&Survey, &mut Sink)),
}

impl Rule {
    pub fn find(id: &str) -> Option<&'static Rule> {
        super::RULES.iter().copied().find(|rule| rule.id == id)
    }
}
