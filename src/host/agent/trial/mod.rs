//! Runs a sweep's candidates in one server's place, one after another. The transaction around it puts the host back.

mod measure;
mod prose;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

pub use self::measure::time;
use super::gates::Gates;
use super::start::{OnProgress, StartFailure, last_words, start_unless};
use super::this_host::ThisHost;
use super::verify::verify;
use crate::base::machine::unix_time;
use crate::deploy::{Measured, Pins, Progress, ServerSpec, Sweep, Trial};
use crate::host::probe::gpus::Driver;

pub struct Sweeper<'a> {
    pub host: &'a ThisHost,
    pub sweep: &'a Sweep,
    pub pins: Pins,
    pub driver: &'a Driver,
    pub events: OnProgress<'a>,
    /// When the budget began to run.
    pub began: Instant,
    /// Whether the controller has gone, after which nothing more is worth a live server's downtime.
    pub is_abandoned: &'a dyn Fn() -> bool,
}

impl Sweeper<'_> {
    /// A candidate that fails is recorded so, and the next has its turn.
    pub fn run(&self) -> Result<()> {
        let mut pace = Pace::default();
        for (index, (id, candidate)) in self.sweep.candidates.iter().enumerate() {
            let started = Instant::now();
            if self.must_end_within(pace.quickest_trial.unwrap_or_default() + pace.slowest_load) {
                return self.end_early();
            }
            (self.events)(Progress::Trying(index));
            let must_end = || self.must_end_within(pace.slowest_load);
            let result = self.try_out(candidate, &must_end);
            if result.is_err() && must_end() {
                return self.end_early();
            }
            let (result, log) = match result {
                Ok(measured) => (Ok(measured), Vec::new()),
                Err(StartFailure { cause, log }) => (Err(cause), log),
            };
            result.iter().for_each(|measured| pace.note(started.elapsed(), measured));
            self.host.records.save_trial(id, Trial { time: unix_time(), result: result.clone() })?;
            (self.events)(Progress::Tried { result, log });
            self.host.stop(&self.sweep.server)?;
        }
        Ok(())
    }

    /// Running out of budget is what was asked for.
    fn end_early(&self) -> Result<()> {
        ensure!(!(self.is_abandoned)(), "the sweep was cut short, since its controller went away");
        Ok(())
    }

    fn must_end_within(&self, time: Duration) -> bool {
        (self.is_abandoned)() || self.sweep.budget.is_some_and(|budget| self.began.elapsed() + time > budget)
    }

    fn try_out(&self, candidate: &ServerSpec, must_end: &dyn Fn() -> bool) -> Result<Measured, StartFailure> {
        let name = &self.sweep.server;
        self.host.install(name, candidate, &self.pins)?;
        Gates { host: self.host, events: self.events }.claim(name, candidate)?;
        let started = Instant::now();
        let status = start_unless(must_end, self.host, name, candidate, self.driver, self.events)?;
        let load_seconds = started.elapsed().as_secs_f64();

        let measured = measure::measure(self, candidate, &status, must_end).and_then(|measured| {
            // Fast is worthless if it is not what was declared, as when a draft was dropped in silence.
            verify(self.host, candidate, &status, self.driver)?;
            Ok(Measured { load_seconds, ..measured })
        });
        let explain = |error: anyhow::Error| {
            (!must_end()).then(|| last_words(self.host, &status)).flatten().unwrap_or_else(|| error.into())
        };
        measured.map_err(explain)
    }
}

/// What the candidates so far took, from which the budget is kept.
#[derive(Default)]
struct Pace {
    /// No candidate is begun with less time left than this.
    quickest_trial: Option<Duration>,
    /// Kept in hand, to start the live server again.
    slowest_load: Duration,
}

impl Pace {
    fn note(&mut self, trial: Duration, measured: &Measured) {
        self.quickest_trial = Some(self.quickest_trial.map_or(trial, |quickest| quickest.min(trial)));
        self.slowest_load = self.slowest_load.max(Duration::from_secs_f64(measured.load_seconds));
    }
}
