//! Shows an operation's events on stderr, and asks its questions there.

use anyhow::Result;

use super::output::{self, DIM, paint};
use super::{consent, fetch, load};
use crate::base::units::show_size;
use crate::ops::{Event, EventSink};

#[derive(Default)]
pub struct Terminal {
    /// Whether `--yes` has answered every question.
    is_granted: bool,
    transfers: fetch::Meter,
}

impl EventSink for Terminal {
    fn emit(&self, event: Event) {
        match event {
            Event::Note(text) => output::note(text),
            Event::Warning(text) => output::warning(text),
            Event::Error(text) => output::error(text),
            Event::Findings(report) => load::show_findings(report),
            Event::HeaderRead { source, bytes } => {
                let size = show_size(bytes);
                output::progress(paint(DIM, format_args!("read the header of {source} ({size} to download)")));
            }
            Event::Transfer { host, transfer } => self.transfers.show(host, transfer),
            Event::TransfersEnded { host } => self.transfers.clear(host),
        }
    }

    fn confirm(&self, question: &str) -> Result<bool> {
        consent::confirm(question, self.is_granted)
    }
}
