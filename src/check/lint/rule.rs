//! What every rule declares.

use super::Severity;
use super::allow::Used;
use super::report::Sink;
use super::rules::GROUPS;
use crate::config::{Blocker, Fault, Server, Survey};

#[derive(serde::Serialize)]
pub struct Rule {
    pub id: &'static str,
    /// That of its findings, unless one says otherwise.
    pub severity: Severity,
    /// What it finds, as one sentence.
    pub summary: &'static str,
    /// Why that matters, and the remedy.
    pub why: &'static str,
    /// Lines of a profile in the example fleet. A line `# NAME.yaml` starts another file.
    pub bad: &'static str,
    pub good: &'static str,
    /// False where nothing could be deployed with the finding silenced.
    pub can_be_allowed: bool,
    #[serde(skip)]
    pub(super) check: Check,
}

#[derive(Clone, Copy)]
pub(super) enum Check {
    /// Found while the files were read.
    Files(Fault),
    /// Looks at one server. When a fact is missing, it returns the blocker and is listed as skipped.
    Server(fn(&Server, &mut Sink) -> Result<(), Blocker>),
    Fleet(fn(&Survey, &mut Sink)),
    /// Runs last, when it is known what each `allow` has silenced.
    Allowances(fn(&Survey, &Used, &mut Sink)),
    /// Needs the host, so `plan` and `apply` check it.
    Plan,
}

impl Rule {
    pub fn all() -> impl Iterator<Item = &'static Rule> {
        GROUPS.iter().flat_map(|(_, rules)| *rules).copied()
    }

    pub fn find(id: &str) -> Option<&'static Rule> {
        Rule::all().find(|rule| rule.id == id)
    }

    pub fn needs_host(&self) -> bool {
        matches!(self.check, Check::Plan)
    }
}
