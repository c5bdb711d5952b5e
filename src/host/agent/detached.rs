//! Supervisors on a host without systemd.

use std::os::unix::fs::DirBuilderExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::deploy::{Launch, Layout};
use crate::host::probe::process::Process;

/// Freeing a terabyte of mapped memory takes a while.
const EXIT_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the supervisor's pid. One that `is_tied` ends when this thread does.
pub fn spawn(layout: &Layout, launch: &Launch, is_tied: bool) -> Result<u32> {
    let run_dir = layout.run_dir(&launch.name);
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&run_dir)
        .with_context(|| format!("cannot create {}", run_dir.display()))?;
    let mut args = launch.to_args();
    args.insert(1, "--detach".into());
    if is_tied {
        args.insert(1, format!("--parent={}", std::process::id()));
    }
    let mut command = Command::new(layout.binary());
    command
        .args(args)
        .env("RUNTIME_DIRECTORY", run_dir)
        .env_remove("CREDENTIALS_DIRECTORY")
        .env_remove("CACHE_DIRECTORY")
        .env_remove("NOTIFY_SOCKET");
    // The working folder is the one that a unit would have, and keeps no other from being unmounted.
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command.spawn().with_context(|| format!("cannot run {}", layout.binary().display()))?.id())
}

pub fn stop(supervisor: &Process, time_to_stop: Duration) -> Result<()> {
    let pid = supervisor.pid;
    // Killing the supervisor kills its server too.
    for (signal, timeout) in [(Signal::SIGTERM, time_to_stop + EXIT_TIMEOUT), (Signal::SIGKILL, EXIT_TIMEOUT)] {
        tracing::debug!("sending {signal} to the supervisor, process {pid}");
        match kill(Pid::from_raw(pid as i32), signal) {
            Ok(()) | Err(nix::errno::Errno::ESRCH) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot signal the supervisor, process {pid}")),
        }
        let deadline = Instant::now() + timeout;
        while Instant::now() < deadline {
            if Process::find(pid).is_none_or(|process| process.started != supervisor.started) {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    bail!("the supervisor, process {pid}, does not end")
}
