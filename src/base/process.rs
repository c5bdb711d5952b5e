//! Runs another program, with a deadline.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use anyhow::Context;
use wait_timeout::ChildExt;

/// `None` if it had to be killed. Of each stream, the first `max_bytes` are kept.
pub fn output_within(command: &mut Command, timeout: Duration, max_bytes: u64) -> io::Result<Option<Output>> {
    // A pipe could fill up and block the program, or be held open by what the program leaves running.
    let (stdout, stderr) = (scratch_file()?, scratch_file()?);
    let mut child = command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
    let Some(status) = child.wait_timeout(timeout)? else {
        // One that is stuck in the kernel does not end even now.
        return child.kill().and_then(|()| child.wait_timeout(Duration::from_secs(1))).map(|_| None);
    };
    let read = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.take(max_bytes).read_to_end(&mut bytes)).map(|_| bytes)
    };
    Ok(Some(Output { status, stdout: read(stdout)?, stderr: read(stderr)? }))
}

/// What a program printed, if it succeeded. Otherwise the error is its last words.
pub fn stdout_within(command: &mut Command, timeout: Duration) -> anyhow::Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = output_within(command, timeout, 16 << 20).with_context(|| format!("cannot run {name}"))?;
    let output = output.with_context(|| format!("{name} gave no answer in {} s", timeout.as_secs()))?;
    let said = String::from_utf8_lossy(&output.stderr);
    anyhow::ensure!(output.status.success(), "{}", said.trim().lines().take(6).collect::<Vec<_>>().join(" "));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The first of these folders, which are written as `PATH` is, that has such a program.
pub fn find_program(name: &str, folders: &str) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| path.is_file() && nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_ok();
    std::env::split_paths(folders)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(is_program)
}

pub fn own_path() -> String {
    std::env::var("PATH").unwrap_or_default()
}

/// In memory, since a host's `/tmp` may be full or read-only.
#[cfg(target_os = "linux")]
fn scratch_file() -> io::Result<File> {
    // The system call itself, since glibc has it only from 2.27.
    Ok(rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn scratch_file() -> io::Result<File> {
    tempfile::tempfile()
}
