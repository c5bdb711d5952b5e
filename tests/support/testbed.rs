//! Throwaway hosts with real systemd and sshd, on a network of their own. See `scripts/testhost`.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::run::{Ran, run};

pub struct Testbed {
    folder: tempfile::TempDir,
    hosts: Vec<String>,
}

impl Testbed {
    /// Boots hosts that see each of `shares` read-only, at the same path. `None` without root.
    pub fn boot(hosts: &[&str], shares: &[&Path]) -> Option<Testbed> {
        if !nix::unistd::geteuid().is_root() {
            assert!(
                std::env::var("CI").as_deref() != Ok("true"),
                "the end-to-end tests need root, and may not be skipped in CI"
            );
            // Not `eprintln!`, which the test harness would swallow.
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            std::io::stderr().write_all(format!("SKIPPED {test}: throwaway hosts need root\n").as_bytes()).unwrap();
            return None;
        }
        let folder = tempfile::Builder::new().prefix("testbed-").tempdir_in("/var/tmp").unwrap();
        let testbed = Testbed { folder, hosts: hosts.iter().map(|&host| host.into()).collect() };
        let shares: Vec<_> =
            shares.iter().filter(|path| !path.starts_with("/usr")).map(|path| path.display().to_string()).collect();
        for host in hosts {
            run(testbed.testhost(["up", host]).env("TESTHOST_SHARE", shares.join(" "))).exits(0);
        }
        Some(testbed)
    }

    fn state(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    pub fn ssh_config(&self) -> PathBuf {
        self.state().join("ssh_config")
    }

    /// A path on a host, as this machine sees it.
    pub fn path(&self, host: &str, path: &str) -> PathBuf {
        self.state().join(format!("hosts/{host}/root{path}"))
    }

    /// The name of the host's end of its link, on the testbed's network.
    pub fn link(&self, host: &str) -> String {
        format!("v{}", std::fs::read_to_string(self.state().join(format!("hosts/{host}/number"))).unwrap().trim())
    }

    fn testhost(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(super::repository().join("scripts/testhost"));
        command.args(args).env("TESTHOST_DIR", self.state()).stdin(Stdio::null());
        command
    }

    /// A program on the testbed's network, from where the hosts can be reached.
    pub fn on_network(&self, program: &str) -> Command {
        self.testhost(["net", program])
    }

    /// Runs a shell script on a host as root, without ssh.
    pub fn sh(&self, host: &str, script: &str) -> Ran {
        run(&mut self.shell(host, script))
    }

    pub fn shell(&self, host: &str, script: &str) -> Command {
        self.testhost(["exec", host, "bash", "-c", script])
    }

    /// Runs a shell script as the unprivileged account `op`, in a real login.
    pub fn ssh(&self, host: &str, script: &str) -> Ran {
        run(self.on_network("ssh").arg("-F").arg(self.ssh_config()).args([host, script]))
    }

    pub fn reboot(&self, host: &str) {
        run(&mut self.testhost(["reboot", host])).exits(0);
    }

    /// Kills every process on the host at once, and boots it again.
    pub fn cut_power(&self, host: &str) {
        run(&mut self.testhost(["crash", host])).exits(0);
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        for host in &self.hosts {
            let _ = self.testhost(["down", host]).output();
        }
    }
}
