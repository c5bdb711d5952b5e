//! systemd, through `systemctl`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::base::files::PUBLIC;
use crate::base::{files, process};
use crate::config::{Manager, Site};
use crate::deploy::{Layout, unit_name};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Once it has hung, an undo should not wait as long for each of its steps.
const TIMEOUT_ONCE_HUNG: Duration = Duration::from_secs(5);
/// Twice what systemd gives a unit to stop, unless the unit says otherwise.
const FOREIGN_STOP_TIMEOUT: Duration = Duration::from_secs(180);
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

pub struct Systemd {
    pub is_user: bool,
    units: PathBuf,
    runtime: PathBuf,
    has_hung: AtomicBool,
}

#[derive(Clone, Debug, Default)]
pub struct UnitInfo {
    /// The file that systemd loaded it from; empty if there is none.
    pub file: String,
    pub is_masked: bool,
    /// Only its own, not those that a distribution lays over every service.
    pub drop_ins: Vec<String>,
    pub needs_reload: bool,
    pub is_active: bool,
    /// It will be started once the units that it is ordered after have been.
    pub is_queued: bool,
    /// It has ended, and will be started again.
    pub is_between_starts: bool,
    pub is_enabled: bool,
    /// 0 when it has none.
    pub main_pid: u32,
}

pub type Units = BTreeMap<String, UnitInfo>;

impl Systemd {
    pub fn of(site: &Site, home: &str) -> Option<Systemd> {
        let folder = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let has_hung = AtomicBool::new(false);
        match site.manager {
            Manager::None => None,
            Manager::System => {
                Some(Systemd { is_user: false, units: "/etc/systemd/system".into(), runtime: "/run".into(), has_hung })
            }
            Manager::User => Some(Systemd {
                is_user: true,
                units: folder("XDG_CONFIG_HOME")
                    .unwrap_or_else(|| Path::new(home).join(".config"))
                    .join("systemd/user"),
                // Cron and `su` leave it unset.
                runtime: folder("XDG_RUNTIME_DIR")
                    .unwrap_or_else(|| format!("/run/user/{}", nix::unistd::getuid()).into()),
                has_hung,
            }),
        }
    }

    pub fn unit_path(&self, unit: &str) -> PathBuf {
        self.units.join(unit)
    }

    /// Each of this fleet's units that runs a server, by the mark in its text.
    pub fn marked_units(&self, site: &Site) -> Vec<String> {
        let entries = std::fs::read_dir(&self.units).into_iter().flatten().flatten();
        let of_servers = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("fleet-"));
        let texts = of_servers.filter_map(|entry| std::fs::read_to_string(entry.path()).ok());
        texts.filter(|text| Site::owner_of(text) == Some(&site.fleet)).collect()
    }

    pub fn runtime_path(&self, folder: &str) -> PathBuf {
        self.runtime.join(folder)
    }

    pub fn run_dir(&self, server: &str) -> PathBuf {
        self.runtime.join(Layout::runtime_directory(server))
    }

    fn command(&self, args: &[&str]) -> Command {
        tracing::debug!("systemctl {}", args.join(" "));
        let mut command = Command::new("systemctl");
        if self.is_user {
            command.arg("--user").env("XDG_RUNTIME_DIR", &self.runtime);
        }
        command.arg("--no-ask-password").args(args).stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        self.run_within(TIMEOUT, args)
    }

    pub fn version(&self) -> Result<String> {
        Ok(self.run(&["show", "--property=Version", "--value"])?.trim().to_owned())
    }

    fn run_within(&self, timeout: Duration, args: &[&str]) -> Result<String> {
        const WITHOUT: &str = "on a host without systemd, such as a container, write `systemd: none`";
        let timeout = if self.has_hung.load(Ordering::Relaxed) { TIMEOUT_ONCE_HUNG } else { timeout };
        let output = process::output_within(&mut self.command(args), timeout, MAX_OUTPUT_BYTES);
        let output = output.with_context(|| format!("cannot run systemctl; {WITHOUT}"))?;
        self.has_hung.store(output.is_none(), Ordering::Relaxed);
        let Some(output) = output else {
            let (verb, seconds) = (args[0], timeout.as_secs());
            bail!(
                "`systemctl {verb}` gave no answer in {seconds} s; see `systemctl list-jobs` there, or reboot the host"
            );
        };
        let complaint = String::from_utf8_lossy(&output.stderr).trim().replace('\n', " ");
        if complaint.contains("connect to") && complaint.contains("bus") {
            let linger = if self.is_user { "for user units, run `sudo loginctl enable-linger $USER`; " } else { "" };
            bail!("systemd does not answer ({complaint}); {linger}{WITHOUT}");
        } else if !output.status.success() {
            bail!("`systemctl {}` failed: {complaint}", args.join(" "));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn show<'a>(&self, units: impl IntoIterator<Item = &'a str>) -> Result<Units> {
        const PROPERTIES: &str = "--property=FragmentPath,LoadState,DropInPaths,NeedDaemonReload,ActiveState,SubState,Job,UnitFileState,MainPID";
        let units: Vec<&str> = units.into_iter().collect();
        let shown = self.run(&[&["show", PROPERTIES, "--"], units.as_slice()].concat())?;
        Ok(units.into_iter().zip(shown.split("\n\n")).map(|(unit, block)| (unit.into(), parse_unit(block))).collect())
    }

    pub fn info(&self, unit: &str) -> Result<UnitInfo> {
        Ok(self.show([unit])?.remove(unit).unwrap_or_default())
    }

    /// Without a reload, systemd would start the old command and report success.
    pub fn write_unit(&self, unit: &str, text: &str) -> Result<()> {
        if files::ensure(&self.unit_path(unit), text.as_bytes(), PUBLIC)? || self.info(unit)?.needs_reload {
            self.run(&["daemon-reload"])?;
        }
        Ok(())
    }

    pub fn remove_server(&self, server: &str) -> Result<()> {
        self.remove_unit(&unit_name(server))?;
        // With `DynamicUser`, the runtime folder is a link into this private one.
        files::remove(&self.runtime.join("private").join(Layout::runtime_directory(server)))?;
        files::remove(&self.run_dir(server))
    }

    pub fn remove_unit(&self, unit: &str) -> Result<()> {
        self.forget_failures(unit);
        files::remove(&self.unit_path(unit))?;
        self.run(&["daemon-reload"]).map(drop)
    }

    /// The link is made here, since `systemctl enable` would not have it on disk before a power cut.
    pub fn set_boot_unit(&self, site: &Site, text: Option<&str>) -> Result<()> {
        let unit = &site.boot_unit_name();
        let wants = self.units.join(if self.is_user { "default.target.wants" } else { "multi-user.target.wants" });
        let link = wants.join(unit);
        let Some(text) = text else {
            let held = std::fs::read_to_string(self.unit_path(unit)).ok();
            if held.as_ref().is_some_and(|held| !held.is_empty() && Site::owner_of(held) != Some(&site.fleet)) {
                return Ok(());
            }
            files::remove(&link)?;
            // Stopping it would end a boot that is itself cleaning up.
            if held.is_some() && std::env::var_os("INVOCATION_ID").is_none() {
                self.stop(unit, TIMEOUT)?;
            }
            return held.map_or(Ok(()), |_| self.remove_unit(unit));
        };
        files::ensure(&self.unit_path(unit), text.as_bytes(), PUBLIC)?;
        if !link.exists() {
            files::remove(&link)?;
            files::create_folder(&wants)
                .and_then(|()| std::os::unix::fs::symlink(self.unit_path(unit), &link))
                .and_then(|()| files::sync_entry(&link))
                .with_context(|| format!("cannot create {}", link.display()))?;
        }
        Ok(())
    }

    /// The child ends when the unit is ready or has failed.
    pub fn begin_start(&self, unit: &str) -> Result<Child> {
        self.forget_failures(unit);
        self.command(&["start", "--", unit])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot run systemctl")
    }

    pub fn stop(&self, unit: &str, timeout: Duration) -> Result<()> {
        match self.run_within(timeout, &["stop", "--", unit]) {
            // A unit that does not exist cannot be stopped, and need not be.
            Err(error) if self.info(unit)?.is_active => Err(error),
            _ => Ok(()),
        }
    }

    /// Our own starts count against the unit's start limit. This fails for a unit that is not loaded.
    fn forget_failures(&self, unit: &str) {
        let _ = self.run(&["reset-failed", "--", unit]);
    }

    pub fn retire(&self, unit: &str, disables: bool) -> Result<()> {
        if disables {
            self.run(&["disable", "--", unit])?;
        }
        self.stop(unit, FOREIGN_STOP_TIMEOUT)?;
        self.forget_failures(unit);
        Ok(())
    }

    pub fn enable(&self, unit: &str) -> Result<()> {
        self.run(&["enable", "--", unit]).map(drop)
    }

    pub fn queue_start(&self, unit: &str) -> Result<()> {
        self.forget_failures(unit);
        self.run(&["start", "--no-block", "--", unit]).map(drop)
    }

    /// The account's name, if its user units end when it logs out.
    pub fn account_not_lingering(&self) -> Option<String> {
        let name = nix::unistd::User::from_uid(nix::unistd::getuid()).ok()??.name;
        (self.is_user && !Path::new("/var/lib/systemd/linger").join(&name).exists()).then_some(name)
    }
}

fn parse_unit(block: &str) -> UnitInfo {
    let value =
        |name: &str| block.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default();
    UnitInfo {
        file: value("FragmentPath").into(),
        is_masked: value("LoadState") == "masked",
        drop_ins: value("DropInPaths")
            .split_whitespace()
            .filter(|path| !path.contains("/service.d/"))
            .map(Into::into)
            .collect(),
        needs_reload: value("NeedDaemonReload") == "yes",
        is_active: !["inactive", "failed", ""].contains(&value("ActiveState")),
        is_queued: !value("Job").is_empty() && value("ActiveState") == "inactive",
        is_between_starts: value("SubState").starts_with("auto-restart"),
        is_enabled: value("UnitFileState") == "enabled",
        main_pid: value("MainPID").parse().unwrap_or(0),
    }
}
