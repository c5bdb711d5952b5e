//! Names one command's change, and ties it to the commit that it came from.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use crate::base::{machine_name, unix_time};
use crate::deploy::Run;

pub fn new_run(command: &str, folder: &Path) -> Run {
    let digits: String =
        humantime::format_rfc3339_millis(SystemTime::now()).to_string().chars().filter(char::is_ascii_digit).collect();
    let commit = git(folder, &["rev-parse", "--verify", "HEAD"]);
    Run {
        id: format!("{}-{}-{}", &digits[..8], &digits[8..14], &digits[14..]),
        command: command.into(),
        time: unix_time(),
        user: user(),
        is_dirty: commit.is_some()
            && git(folder, &["status", "--porcelain", "--", "."]).is_some_and(|changes| !changes.is_empty()),
        commit,
    }
}

/// How a checkout stands to a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ancestry {
    /// It has the commit in its history, and has changed the fleet since.
    Ahead,
    /// It has the commit, and no later one that changes the fleet.
    Level,
    Lacking,
    /// Its history is cut, so it cannot tell.
    Shallow,
    /// It is no repository, or git is not installed.
    OutsideGit,
}

pub fn ancestry(folder: &Path, commit: &str) -> Ancestry {
    let is_hash = commit.chars().all(|c| c.is_ascii_hexdigit());
    if is_hash && git(folder, &["merge-base", "--is-ancestor", commit, "HEAD"]).is_some() {
        let later = git(folder, &["rev-list", "-1", &format!("{commit}..HEAD"), "--", "."]).unwrap_or_default();
        return if later.is_empty() { Ancestry::Level } else { Ancestry::Ahead };
    }
    match git(folder, &["rev-parse", "--is-shallow-repository"]).as_deref() {
        Some("true") => Ancestry::Shallow,
        Some(_) => Ancestry::Lacking,
        None => Ancestry::OutsideGit,
    }
}

/// `user@machine` of this controller.
pub fn user() -> String {
    let account = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten().map(|user| user.name);
    let user = std::env::var("SUDO_USER").ok().or(account).unwrap_or_else(|| "unknown".into());
    format!("{user}@{}", machine_name())
}

fn git(folder: &Path, args: &[&str]) -> Option<String> {
    let output = Command::new("git").arg("-C").arg(folder).args(args).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
