//! The llama-server process.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::log::Log;
use super::output::Output;
use super::prepare::Prepared;

/// An idle server exits in a tenth of this. One with a client often never does.
const TERM_TIMEOUT: Duration = Duration::from_secs(1);

/// Variables that would change the server without the profile saying so, and those that are meant for us alone.
const WITHHELD_PREFIXES: [&str; 4] = ["LLAMA_", "GGML_", "AIP_", "MTMD_"];
const WITHHELD: [&str; 4] = ["NOTIFY_SOCKET", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

pub struct Child {
    pub pid: u32,
    pub output: Output,
    process: tokio::process::Child,
    log_ended: oneshot::Receiver<()>,
}

impl Child {
    pub fn spawn(prepared: &Prepared, log: &Log) -> Result<Child> {
        let (reader, writer) = std::io::pipe()?;
        // This link still works after an upgrade has replaced our binary.
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command.args(["exec-server", &std::process::id().to_string(), "--"]).args(&prepared.argv);
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_withheld(name)) {
            command.env_remove(name);
        }
        // A group of its own takes in what a wrapper script starts, and keeps a terminal's Ctrl-C from skipping the drain.
        command.envs(&prepared.env).process_group(0).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let process = command.spawn().context("cannot start a process")?;
        let pid = process.id().context("the new process has no id")?;
        let (output, log_ended) = log.follow(reader);
        Ok(Child { pid, output, process, log_ended })
    }

    pub async fn wait(&mut self) -> Option<ExitStatus> {
        self.process.wait().await.ok()
    }

    /// Ends the whole group for certain, and reads its last lines.
    pub async fn end(&mut self) {
        // Signalling fails only when the group has already gone.
        let group = Pid::from_raw(self.pid as i32);
        let _ = killpg(group, Signal::SIGTERM);
        let _ = timeout(TERM_TIMEOUT, self.wait()).await;
        let _ = killpg(group, Signal::SIGKILL);
        self.wait().await;
        let _ = timeout(TERM_TIMEOUT, &mut self.log_ended).await;
    }
}

fn is_withheld(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    WITHHELD_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || WITHHELD.contains(&name.as_ref())
}

/// Becomes the server, having asked the kernel to kill it if the supervisor dies. It returns only on failure.
pub fn exec_tied_to_parent(parent: u32, argv: &[String]) -> Result<()> {
    super::tie_to_parent(parent, Signal::SIGKILL)?;
    let (program, args) = argv.split_first().context("there is no command to run")?;
    Err(std::process::Command::new(program).args(args).exec()).with_context(|| format!("cannot run {program}"))
}
