//! Shows an operation's events on stderr, and asks its questions there.

mod progress;
pub mod proposal;
mod transfers;

use std::io::IsTerminal;

use anyhow::{Result, bail};

use self::progress::Spinners;
use self::transfers::TransferBars;
use super::output::{self, BAD, DIM, GOOD, paint};
use crate::base::text::{count, printable};
use crate::base::units::{show_size, show_speed};
use crate::check::lint;
use crate::ops::{Event, EventSink};

#[derive(Default)]
pub struct Terminal {
    /// Whether `--yes` has answered every question.
    is_granted: bool,
    /// A plan is part of the result, unless the result is for a program.
    has_plans_on_stdout: bool,
    transfers: TransferBars,
    spinners: Spinners,
}

impl Terminal {
    pub fn granting(is_granted: bool) -> Terminal {
        Terminal { is_granted, ..Terminal::default() }
    }

    pub fn with_plans_on_stdout(self, has_plans_on_stdout: bool) -> Terminal {
        Terminal { has_plans_on_stdout, ..self }
    }
}

impl EventSink for Terminal {
    fn emit(&self, event: Event) {
        match event {
            Event::Note(text) => output::note(text),
            Event::Warning(text) => output::warning(text),
            Event::Error(text) => output::error(text),
            Event::Findings(report) if report.findings.is_empty() && report.skipped.is_empty() => {}
            Event::Findings(report) => {
                output::progress(lint::format::text::render(report, output::width()).trim_end().to_owned() + "\n")
            }
            Event::WillDelete(entries) => output::progress(super::prune::listing(entries).trim_end().to_owned()),
            Event::HeaderRead { source, bytes } => {
                let size = show_size(bytes);
                output::progress(paint(DIM, format_args!("read the header of {source} ({size} to download)")));
            }
            Event::Transfer { host, transfer } => self.transfers.show(host, transfer),
            Event::Uploading { host, done, total } => {
                self.transfers.advance(host, "uploading fleet".into(), done, total)
            }
            Event::TransfersEnded { host } => self.transfers.clear(host),
            Event::Proposed(proposed) if self.has_plans_on_stdout => {
                output::print(proposal::text(proposed))
                    .unwrap_or_else(|error| output::error(format_args!("{error:#}")));
            }
            Event::Proposed(proposed) => output::progress(proposal::text(proposed).trim_end()),
            Event::WillRemove { host, server } => {
                output::progress(format_args!("{} {server} on {host}", paint(BAD, "- remove")))
            }
            Event::WillMeasure(candidates) => {
                output::progress(format_args!("To measure, {}:", count(candidates.len(), "candidate")));
                for (label, settings) in candidates {
                    output::progress(format_args!("  {label} {}", printable(settings)));
                }
            }
            Event::Changing(hosts) => self.spinners.align(hosts),
            Event::Progress { host, progress } => self.spinners.show(host, progress),
            Event::Trying { host, number, total, settings } => {
                self.spinners.end(host, format!("trying {number} of {total}: {}", printable(settings)));
            }
            Event::Tried { host, label, result: Ok(score), .. } => {
                let [prefill, generation] = [score.prefill, score.generation].map(|speed| show_speed(speed.mean));
                let label = paint(GOOD, label);
                self.spinners.end(host, format!("{label} reads {prefill} and generates {generation} tokens a second"));
            }
            Event::Tried { host, label, result: Err(cause), log } => {
                self.spinners.fail(host, &format!("{label} failed"), cause, log)
            }
            Event::Supervising(text) => output::progress(format_args!("fleet: {text}")),
        }
    }

    fn confirm(&self, question: &str) -> Result<bool> {
        if self.is_granted {
            return Ok(true);
        } else if !std::io::stdin().is_terminal() {
            bail!("there is no terminal to ask on, so nothing was changed; pass `--yes`");
        }
        output::prompt(format_args!("{question} [y/N] "));
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        let is_yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
        if !is_yes {
            output::progress("Nothing was changed.");
        }
        Ok(is_yes)
    }
}
