//! Runs another program, with a deadline.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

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

/// In memory, since a host's `/tmp` may be full or read-only.
#[cfg(target_os = "linux")]
fn scratch_file() -> io::Result<File> {
    Ok(nix::sys::memfd::memfd_create("output", nix::sys::memfd::MFdFlags::MFD_CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn scratch_file() -> io::Result<File> {
    tempfile::tempfile()
}
