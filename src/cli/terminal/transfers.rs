//! Shows transfers: a bar on a terminal, and otherwise a line each tenth.

use std::cell::RefCell;
use std::collections::BTreeMap;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::base::text::printable;
use crate::base::units::show_size;
use crate::cli::output;
use crate::cli::output::{BOLD, DIM, GOOD, paint};
use crate::deploy::Transfer;

#[derive(Default)]
pub struct TransferBars {
    bars: MultiProgress,
    /// By host: its bar, and the last line that stood for it.
    shown: RefCell<BTreeMap<String, (ProgressBar, String)>>,
}

impl TransferBars {
    pub fn show(&self, host: &str, transfer: Transfer) {
        match transfer {
            Transfer::Resuming { file, done, total } => {
                self.advance(host, format!("checking the earlier part of {file}"), done, total)
            }
            Transfer::Receiving { file, done, total } => self.advance(host, format!("downloading {file}"), done, total),
            Transfer::Compiling { percent } => self.compiling(host, percent),
            Transfer::Delayed(cause) => self.line(host, printable(&cause)),
            Transfer::Verified { file, bytes } => {
                self.clear(host);
                let detail = paint(DIM, format_args!("({}, checksum verified)", show_size(bytes)));
                self.line(host, format!("{} {detail}", paint(GOOD, format_args!("downloaded {file}"))));
            }
        }
    }

    pub fn advance(&self, host: &str, what: String, done: u64, total: u64) {
        self.draw(host, &what, [done, total], &format!(" of {}", show_size(total)));
    }

    fn compiling(&self, host: &str, percent: u64) {
        self.draw(host, "compiling", [percent, 100], "");
    }

    /// Only bytes have a `size`, and so a speed.
    fn draw(&self, host: &str, what: &str, [done, total]: [u64; 2], size: &str) {
        let what = printable(what);
        if self.shown.borrow().get(host).is_some_and(|(bar, _)| bar.message() != what) {
            self.clear(host);
        }
        let mut shown = self.shown.borrow_mut();
        let (bar, last) = shown
            .entry(host.into())
            .or_insert_with(|| (self.bar(host, &what, done, total, !size.is_empty()), String::new()));
        bar.set_position(done);
        let line = format!("{what}, {}%{size}", done.saturating_mul(10) / total.max(1) * 10);
        if self.bars.is_hidden() && *last != line {
            last.clone_from(&line);
            self.line(host, line);
        }
    }

    fn bar(&self, host: &str, what: &str, done: u64, total: u64, has_speed: bool) -> ProgressBar {
        let end = if has_speed { "{binary_bytes_per_sec:>12} {eta:>3}" } else { "{elapsed:>3}" };
        let style = ProgressStyle::with_template(&("{prefix}{wide_msg} {bar:16} {percent:>3}% ".to_owned() + end));
        let bar = ProgressBar::new(total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let prefix = if host.is_empty() { String::new() } else { format!("{host}  ") };
        let bar = self.bars.add(bar.with_position(done).with_prefix(prefix).with_message(what.to_owned()));
        // What an earlier attempt fetched must not count towards the speed.
        bar.reset_eta();
        bar
    }

    pub fn clear(&self, host: &str) {
        if let Some((bar, _)) = self.shown.borrow_mut().remove(host) {
            bar.finish_and_clear();
        }
    }

    fn line(&self, host: &str, text: String) {
        let line = if host.is_empty() { text } else { format!("{}  {text}", paint(BOLD, host)) };
        self.bars.suspend(|| output::progress(line));
    }
}
