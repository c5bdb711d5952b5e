//! What a host's system stands in the way of: an old systemd, SELinux, WSL, and NVIDIA's older container hook.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::this_host::ThisHost;
use crate::base::process::{find_program, own_path, stdout_within};
use crate::config::Manager;

/// Before it, `LoadCredential=` is ignored, and a server would wait for its secrets for ever.
const OLDEST_SYSTEMD: u32 = 247;
/// From it on, the container toolkit hands cards over by CDI.
const SAFE_TOOLKIT: (u32, u32) = (1, 18);
const PROGRAM_LABEL: &str = "bin_t";
const TIMEOUT: Duration = Duration::from_secs(60);

/// A message, and what to do about it.
pub type Trouble = (String, String);

/// `version` is as systemd gives it, such as `252.38-1~deb12u1` or `v255.4`.
pub fn old_systemd(version: &str) -> Option<Trouble> {
    let number = numbers(version).next().filter(|number| *number < OLDEST_SYSTEMD)?;
    let message = format!("it has systemd {number}, and fleet needs {OLDEST_SYSTEMD} or later");
    Some((message, "upgrade its system, or write `systemd: none`".into()))
}

fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}

/// SELinux lets the system's manager start only what is labelled as a program, which nothing under `/var/lib` is.
fn needs_label(host: &ThisHost) -> bool {
    let is_enforcing = fs::read_to_string("/sys/fs/selinux/enforce").is_ok_and(|mode| mode.trim() == "1");
    is_enforcing && host.site.manager == Manager::System
}

/// The folder is labelled too, since a later upload takes its label from that.
pub fn label_binary(host: &ThisHost) -> Result<()> {
    let Some((message, cure)) = unlabelled_binary(host) else { return Ok(()) };
    let folder = host.layout.binary().with_file_name("");
    // Only a rule outlasts a relabelling of the disk, and only some hosts have the tool for one.
    let pattern = format!("{}(/.*)?", fancy_regex::escape(folder.to_string_lossy().trim_end_matches('/')));
    let _ = stdout_within(Command::new("semanage").args(["fcontext", "-a", "-t", PROGRAM_LABEL, &pattern]), TIMEOUT);
    let labelled = stdout_within(Command::new("chcon").args(["-R", "-t", PROGRAM_LABEL]).arg(&folder), TIMEOUT);
    labelled.map(drop).with_context(|| format!("{message}; {cure}"))
}

pub fn unlabelled_binary(host: &ThisHost) -> Option<Trouble> {
    let binary = Some(host.layout.binary()).filter(|binary| needs_label(host) && binary.exists())?;
    let label = stdout_within(Command::new("stat").args(["-c", "%C"]).arg(&binary), TIMEOUT).unwrap_or_default();
    let message = format!("SELinux is enforcing, and systemd may not run {}", binary.display());
    let cure = format!("sudo chcon -R -t {PROGRAM_LABEL} {}", binary.with_file_name("").display());
    (label.split(':').nth(2) != Some(PROGRAM_LABEL)).then_some((message, cure))
}

pub fn kernel() -> String {
    fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default().trim().to_owned()
}

pub fn idle_shutdown() -> Option<Trouble> {
    let message = "this is WSL, which shuts down with its servers soon after its last terminal closes";
    let cure = "keep `wsl.exe sleep infinity` running, from Windows' Task Scheduler";
    kernel().to_lowercase().contains("microsoft").then(|| (message.into(), cure.into()))
}

/// See "Containers losing access to GPUs" in the toolkit's guide to troubleshooting.
pub fn container_hook(host: &ThisHost) -> Option<Trouble> {
    let hook =
        find_program("nvidia-container-runtime-hook", &own_path()).filter(|_| host.site.manager == Manager::System)?;
    let version = stdout_within(Command::new(hook).arg("--version"), TIMEOUT).unwrap_or_default();
    let is_older = numbers(&version).next().zip(numbers(&version).nth(1)).is_none_or(|found| found < SAFE_TOOLKIT);
    let is_spared = fs::read_to_string("/etc/docker/daemon.json").is_ok_and(|text| text.contains("=cgroupfs"));
    let message = "with NVIDIA's older container hook, the `daemon-reload` of an apply can take the card from a running container";
    let cure = "upgrade the NVIDIA Container Toolkit to 1.18, or give containers their cards by CDI";
    (is_older && !is_spared).then(|| (message.into(), cure.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn systemd_is_judged_by_its_first_number() {
        let refused =
            ["239 (239-78.el8)", "245.4-4ubuntu3", "247.3-7", "v255.4", ""].map(|it| old_systemd(it).is_some());
        assert_eq!(refused, [true, true, false, false, false]);
    }
}
