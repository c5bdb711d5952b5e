//! Has hosts fetch what their plans need, and shows transfers: a bar on a terminal, and otherwise a line each tenth.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Result, bail};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::base::machine::own_home;
use crate::base::text::printable;
use crate::base::units::show_size;
use crate::cli::output;
use crate::cli::output::{BOLD, DIM, GOOD, paint};
use crate::deploy::{FetchQuery, Transfer};
use crate::host::hub::{Account, Hub};
use crate::ops::rollout;
use crate::ops::rollout::HostChange;

/// Fetches on every host at once. Nothing is stopped or changed, whether it works or not.
pub async fn fetch(hosts: &mut [HostChange]) -> Result<()> {
    let failures: Vec<String> =
        on_each(hosts).await?.into_iter().map(|(host, cause)| format!("{host}: {cause}")).collect();
    if failures.is_empty() { Ok(()) } else { bail!(failures.join("\n")) }
}

/// The same, returning the cause for each host that could not.
pub async fn on_each(hosts: &mut [HostChange]) -> Result<BTreeMap<String, String>> {
    let lacking: Vec<_> = hosts.iter_mut().filter(|host| !host.plan.downloads.is_empty()).collect();
    if lacking.is_empty() {
        return Ok(BTreeMap::new());
    }
    let (account, meter) = (Account::from_environment(&own_home())?, Meter::default());
    let fetch = async |host: &mut HostChange| {
        let name = host.session.target.name.clone();
        let fetched = fetch_on(host, &account, &|transfer| meter.show(&name, transfer)).await;
        meter.clear(&name);
        fetched.err().map(|error| (name, format!("{error:#}")))
    };
    Ok(rollout::for_each(lacking, fetch).await.into_iter().flatten().collect())
}

async fn fetch_on(host: &mut HostChange, account: &Account, show: &dyn Fn(Transfer)) -> Result<()> {
    let downloads = host.plan.downloads.iter().map(|due| due.download.clone()).collect();
    let Account { endpoint, token } = account.clone();
    host.session.fetch(FetchQuery { site: host.session.target.site.clone(), downloads, endpoint, token }, show).await?;
    // Hours may have passed, and only now can it be seen whether a unit may read the files.
    let mut changed = host.plan.servers.clone();
    changed.retain(|name, _| host.plan.changes.iter().any(|change| change.name == *name));
    match host.session.observe(&changed).await?.obstacles.first() {
        Some(obstacle) => bail!("{}; {}", obstacle.message, obstacle.help),
        None => Ok(()),
    }
}

/// For what this machine itself asks of the Hub.
pub fn with_hub<T>(work: impl FnOnce(&Hub) -> Result<T>) -> Result<T> {
    let meter = Meter::default();
    let watch = |transfer| {
        meter.show("", transfer);
        Ok(())
    };
    let done = work(&Hub::new(Account::from_environment(&own_home())?, &watch));
    meter.clear("");
    done
}

#[derive(Default)]
pub struct Meter {
    bars: MultiProgress,
    /// By host: its bar, and the last line that stood for it.
    shown: RefCell<BTreeMap<String, (ProgressBar, String)>>,
}

impl Meter {
    pub fn show(&self, host: &str, transfer: Transfer) {
        match transfer {
            Transfer::Resuming { file, done, total } => {
                self.advance(host, format!("checking the earlier part of {file}"), done, total)
            }
            Transfer::Receiving { file, done, total } => self.advance(host, format!("downloading {file}"), done, total),
            Transfer::Delayed(cause) => self.line(host, printable(&cause)),
            Transfer::Verified { file, bytes } => {
                self.clear(host);
                let detail = paint(DIM, format_args!("({}, checksum verified)", show_size(bytes)));
                self.line(host, format!("{} {detail}", paint(GOOD, format_args!("downloaded {file}"))));
            }
        }
    }

    fn advance(&self, host: &str, what: String, done: u64, total: u64) {
        let what = printable(&what);
        if self.shown.borrow().get(host).is_some_and(|(bar, _)| bar.message() != what) {
            self.clear(host);
        }
        let mut shown = self.shown.borrow_mut();
        let (bar, last) =
            shown.entry(host.into()).or_insert_with(|| (self.bar(host, &what, done, total), String::new()));
        bar.set_position(done);
        let line = format!("{what}, {}% of {}", done.saturating_mul(10) / total.max(1) * 10, show_size(total));
        if self.bars.is_hidden() && *last != line {
            last.clone_from(&line);
            self.line(host, line);
        }
    }

    fn bar(&self, host: &str, what: &str, done: u64, total: u64) -> ProgressBar {
        let style = ProgressStyle::with_template(
            "{prefix}{wide_msg} {bar:16} {percent:>3}% {binary_bytes_per_sec:>12} {eta:>3}",
        );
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
