//! Shows a change as it goes: a line for each thing done, and on a terminal a spinner for what each host is at.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::base::text::printable;
use crate::cli::output;
use crate::cli::output::{BAD, BOLD, DIM, GOOD, WARN, paint};
use crate::deploy::Progress;

#[derive(Default)]
pub struct Spinners {
    name_width: Cell<usize>,
    spinners: MultiProgress,
    /// By host: its spinner, and what it last said it was doing.
    doing: RefCell<BTreeMap<String, (ProgressBar, String)>>,
}

impl Spinners {
    pub fn align(&self, hosts: &[&str]) {
        self.name_width.set(hosts.iter().map(|host| host.len()).max().unwrap_or(0));
    }

    pub fn show(&self, host: &str, event: Progress) {
        match event {
            Progress::Waiting(what) => self.begin(host, format!("waiting for {what}")),
            Progress::Stopping(name) => self.begin(host, format!("stopping {name}")),
            Progress::Loading { server, progress: None } => self.begin(host, format!("loading {server}")),
            Progress::Loading { server, progress: Some(share) } => {
                // Without a terminal, each figure is a line of its own.
                let step = if self.spinners.is_hidden() { 25.0 } else { 1.0 };
                self.begin(host, format!("loading {server}, {}%", (share * 100.0 / step).floor() * step));
            }
            Progress::Probed { server, .. } => self.end(host, format!("its build has sized {server}")),
            Progress::Verifying(name) => self.begin(host, format!("verifying {name}")),
            Progress::Verified { server, seconds } => self.end(
                host,
                format!(
                    "{} {}",
                    paint(GOOD, format_args!("{server} is serving")),
                    paint(DIM, format_args!("({seconds:.1} s)"))
                ),
            ),
            Progress::Removed(name) => self.end(host, format!("removed {name}")),
            Progress::Warning { server, text } => {
                self.line(host, format!("{}: {server}: {}", paint(WARN, "warning"), printable(&text)))
            }
            Progress::Undoing => self.line(host, paint(WARN, "putting it back as it was")),
            Progress::Measuring { round: 0, .. } => self.begin(host, "warming up".into()),
            Progress::Measuring { round, repeats } => self.begin(host, format!("timing request {round} of {repeats}")),
            // `tune` knows what its candidates are, and sends events of its own for these.
            Progress::Trying(_) | Progress::Tried { .. } => {}
            Progress::Failed { cause, log } => self.fail(host, "failed", &cause, &log),
        }
    }

    pub fn fail(&self, host: &str, label: &str, cause: &str, log: &[String]) {
        self.end(host, format!("{}: {}", paint(BAD, label), printable(cause)));
        log.iter().for_each(|line| self.line(host, paint(DIM, format_args!("  | {line}"))));
    }

    /// What the host is at now.
    fn begin(&self, host: &str, text: String) {
        let mut doing = self.doing.borrow_mut();
        let (spinner, last) = doing.entry(host.into()).or_insert_with(|| (self.spinner(host), String::new()));
        if self.spinners.is_hidden() && *last != text {
            self.line(host, printable(&text));
        }
        spinner.set_message(printable(&text));
        *last = text;
    }

    /// What the host has done.
    pub fn end(&self, host: &str, text: String) {
        if let Some((spinner, _)) = self.doing.borrow_mut().remove(host) {
            spinner.finish_and_clear();
        }
        self.line(host, text);
    }

    fn spinner(&self, host: &str) -> ProgressBar {
        let style = ProgressStyle::with_template("{prefix}  {spinner} {msg} ({elapsed})")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let spinner = self.spinners.add(ProgressBar::new_spinner().with_style(style).with_prefix(self.padded(host)));
        spinner.enable_steady_tick(Duration::from_millis(100));
        spinner
    }

    fn line(&self, host: &str, text: String) {
        self.spinners.suspend(|| output::progress(format_args!("{}  {text}", paint(BOLD, self.padded(host)))));
    }

    fn padded(&self, host: &str) -> String {
        format!("{host:width$}", width = self.name_width.get())
    }
}
