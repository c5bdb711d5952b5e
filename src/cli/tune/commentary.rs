//! Tells of a sweep as it goes.

use std::cell::Cell;

use super::text;
use crate::base::text::printable;
use crate::check::tune;
use crate::check::tune::{Lineup, Score};
use crate::cli::output::{BAD, DIM, GOOD, paint};
use crate::cli::progress::Progress;
use crate::deploy::{Event, Load};

pub struct Commentary<'a> {
    progress: Progress,
    host: &'a str,
    lineup: &'a Lineup,
    /// The lineup's index of each of the sweep's candidates.
    indices: &'a [usize],
    load: &'a Load,
    now_at: Cell<usize>,
}

impl<'a> Commentary<'a> {
    pub fn new(host: &'a str, lineup: &'a Lineup, indices: &'a [usize], load: &'a Load) -> Commentary<'a> {
        Commentary { progress: Progress::new([host]), host, lineup, indices, load, now_at: Cell::new(0) }
    }

    pub fn show(&self, event: Event) {
        let (progress, host) = (&self.progress, self.host);
        match event {
            Event::Trying(place) => {
                self.now_at.set(place);
                let settings = text::settings(self.lineup, &self.lineup.candidates[self.index()]);
                progress.end(host, format!("trying {} of {}: {settings}", place + 1, self.indices.len()));
            }
            Event::Measuring { round: 0, .. } => progress.begin(host, "warming up".into()),
            Event::Measuring { round, repeats } => progress.begin(host, format!("timing request {round} of {repeats}")),
            Event::Tried { result: Ok(measured), .. } => {
                let score = Score::of(&measured, self.load.generated_tokens);
                let [prefill, generation] = [score.prefill, score.generation].map(|speed| text::speed(speed.mean));
                let label = paint(GOOD, tune::label(self.index()));
                progress.end(host, format!("{label} reads {prefill} and generates {generation} tokens a second"));
            }
            Event::Tried { result: Err(cause), log } => {
                let failed = paint(BAD, format_args!("{} failed", tune::label(self.index())));
                progress.end(host, format!("{failed}: {}", printable(&cause)));
                log.iter().for_each(|line| progress.line(host, paint(DIM, format_args!("  | {line}"))));
            }
            other => progress.show(host, other),
        }
    }

    fn index(&self) -> usize {
        self.indices.get(self.now_at.get()).copied().unwrap_or_default()
    }
}
