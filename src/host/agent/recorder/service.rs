//! Starts and removes a host's recorder. It is in no plan: a host has one for as long as it has a generation.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::base::files;
use crate::deploy::EventKind;
use crate::host::agent::this_host::ThisHost;
use crate::host::agent::{binary, detached, supervisors};
use crate::render;

const START_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

impl ThisHost {
    /// An empty file, which the recorder removes when it is told to stop.
    pub(super) fn recorder_mark(&self) -> std::path::PathBuf {
        self.layout.record().join("running")
    }

    pub fn has_recorder(&self) -> bool {
        supervisors::recorder_of(&self.site).is_some()
    }

    /// Before anything is started. Returns whether all that ran has ended without having been told to.
    pub fn record_any_outage(&self) -> bool {
        let mark = self.recorder_mark();
        let was_cut = mark.exists() && !self.has_recorder() && supervisors::of(&self.site).is_empty();
        if was_cut && files::remove(&mark).is_ok() {
            self.record_event("", EventKind::Booted, "the host went down without a shutdown, as in a power cut");
        }
        was_cut
    }

    pub fn record_boot(&self) {
        if !self.record_any_outage() && !self.has_recorder() {
            self.record_event("", EventKind::Booted, "");
        }
    }

    pub fn start_recorder(&self) -> Result<()> {
        let (unit, is_running) = (self.site.recorder_unit_name(), self.has_recorder());
        // An earlier release has no recorder, and stays installed until the next apply.
        if !is_running && binary::is_outdated(&self.layout) {
            return Ok(());
        }
        match &self.systemd {
            Some(systemd) => {
                let text = render::recorder_unit(&self.site);
                if is_running && files::read(&systemd.unit_path(&unit)).is_ok_and(|held| held == text.as_bytes()) {
                    return Ok(());
                }
                systemd.write_unit(&unit, &text)?;
                systemd.queue_start(&unit)?;
            }
            None if is_running => return Ok(()),
            None => {
                let mut command = Command::new(self.layout.binary());
                command.arg("record").args(self.site.to_args());
                command.args(self.ties_supervisors.then(|| format!("--parent={}", std::process::id())));
                command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
                command.spawn().context("cannot start the recorder")?;
            }
        }
        let deadline = Instant::now() + START_TIMEOUT;
        while !self.has_recorder() {
            anyhow::ensure!(Instant::now() < deadline, "the recorder does not start");
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    pub fn remove_recorder(&self) -> Result<()> {
        let (unit, running) = (self.site.recorder_unit_name(), supervisors::recorder_of(&self.site));
        match &self.systemd {
            Some(systemd) if running.is_some() || systemd.unit_path(&unit).exists() => {
                systemd.stop(&unit, STOP_TIMEOUT).and_then(|()| systemd.remove_unit(&unit))
            }
            _ => running.iter().try_for_each(|recorder| detached::stop(recorder, Duration::ZERO)),
        }
    }
}
