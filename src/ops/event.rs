//! What an operation tells its front end while it works.

use anyhow::Result;

use super::Proposal;
use crate::check::lint;
use crate::check::tune::Score;
use crate::deploy::{Progress, Transfer};

pub enum Event<'a> {
    /// Something that is worth knowing.
    Note(String),
    /// Something that is probably not what was meant.
    Warning(String),
    /// Something failed, and the operation goes on with the rest.
    Error(String),
    /// What lint found, for an operation whose result is something else.
    Findings(&'a lint::Report),
    /// The header of a published model was read. `bytes` is the size of the whole model.
    HeaderRead { source: &'a str, bytes: u64 },
    /// `host` is empty for the controller's own transfers.
    Transfer { host: &'a str, transfer: Transfer },
    /// So many bytes of fleet's own binary have reached a host.
    Uploading { host: &'a str, done: u64, total: u64 },
    /// No more transfers follow for this host.
    TransfersEnded { host: &'a str },
    /// What a change will do, before the operator is asked.
    Proposed(&'a Proposal),
    /// The same for one server that `down` will remove.
    WillRemove { host: &'a str, server: &'a str },
    /// The same for `prune`.
    WillDelete(&'a [super::prune::HostEntry]),
    /// The same for a sweep: each candidate's label and settings.
    WillMeasure(&'a [(char, String)]),
    /// These hosts' progress follows.
    Changing(&'a [&'a str]),
    /// A host has come a step further.
    Progress { host: &'a str, progress: Progress },
    /// A sweep has come to one of its `total` candidates, counted from 1.
    Trying { host: &'a str, number: usize, total: usize, settings: &'a str },
    /// `log` has the lines that explain a failure.
    Tried { host: &'a str, label: char, result: Result<Score, &'a str>, log: &'a [String] },
    /// What `fleet run` does, as it does it.
    Supervising(&'a str),
}

/// A front end, as an operation sees it.
pub trait EventSink {
    fn emit(&self, event: Event);

    /// Asks the operator whether to go on. It is an error if nobody can be asked.
    fn confirm(&self, question: &str) -> Result<bool>;

    fn note(&self, text: String) {
        self.emit(Event::Note(text));
    }

    fn warning(&self, text: String) {
        self.emit(Event::Warning(text));
    }

    fn error(&self, text: String) {
        self.emit(Event::Error(text));
    }
}
