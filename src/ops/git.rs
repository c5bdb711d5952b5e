//! Names one command's change, and ties it to the commit that it came from.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use crate::base::{machine_name, unix_time};
use crate::deploy::Run;

pub fn new_run(command: &str, folder: &Path) -> Run {
    let digits: String =
        humantime::format_rfc3339_millis(SystemTime::now()).to_string().chars().filter(char::is_ascii_digit).collect();
    let account = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten().map(|user| user.name);
    let user = std::env::var("SUDO_USER").ok().or(account).unwrap_or_else(|| "unknown".into());
    let commit = git(folder, &["rev-parse", "--verify", "HEAD"]);
    Run {
        // Ids sort by time.
        id: format!("{}-{}-{}", &digits[..8], &digits[8..14], &digits[14..]),
        command: command.into(),
        time: unix_time(),
        user: format!("{user}@{}", machine_name()),
        is_dirty: commit.is_some()
            && git(folder, &["status", "--porcelain", "--", "."]).is_some_and(|changes| !changes.is_empty()),
        commit,
    }
}

/// Whether the checkout holds a commit in its history; `None` outside a git repository.
pub fn is_ancestor(folder: &Path, commit: &str) -> Option<bool> {
    let is_hash = commit.chars().all(|c| c.is_ascii_hexdigit());
    if is_hash && git(folder, &["merge-base", "--is-ancestor", commit, "HEAD"]).is_some() {
        return Some(true);
    }
    git(folder, &["rev-parse", "--verify", "HEAD"]).map(|_| false)
}

fn git(folder: &Path, args: &[&str]) -> Option<String> {
    let output = Command::new("git").arg("-C").arg(folder).args(args).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
