//! The llama-server process.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::container::ServingContainer;
use super::log::Log;
use super::output::Output;
use super::prepare::Prepared;
use crate::deploy::Launch;
use crate::host::probe::process::Process;

/// An idle server exits in a tenth of this. One with a client often never does.
const TERM_TIMEOUT: Duration = Duration::from_secs(1);

const ENGINE_TIMEOUT: Duration = Duration::from_secs(10);
/// Variables that would change the server without the profile saying so, and those that are meant for us alone.
const WITHHELD_PREFIXES: [&str; 4] = ["LLAMA_", "GGML_", "AIP_", "MTMD_"];
const WITHHELD: [&str; 4] = ["NOTIFY_SOCKET", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

pub struct Child {
    pub pid: u32,
    pub output: Output,
    process: tokio::process::Child,
    log_ended: oneshot::Receiver<()>,
    /// With one, `process` is its engine's client. The server is unknown if it ended at once.
    container: Option<(ServingContainer, Option<Process>)>,
}

impl Child {
    pub async fn start(launch: &Launch, prepared: &Prepared, run_dir: &Path, log: &Log) -> Result<Child> {
        let Some(image) = launch.container() else { return Child::spawn(&prepared.argv, &prepared.env, log) };
        let (container, argv, env) = ServingContainer::arrange(launch, &image, prepared, run_dir).await?;
        let mut child = Child::spawn(&argv, &env, log)?;
        let server = tokio::select! {
            server = timeout(launch.start_timeout, container.server()) => server.ok(),
            _ = child.wait() => None,
        };
        Ok(Child { pid: server.map_or(child.pid, |server| server.pid), container: Some((container, server)), ..child })
    }

    fn spawn(argv: &[String], env: &BTreeMap<String, String>, log: &Log) -> Result<Child> {
        let (reader, writer) = std::io::pipe()?;
        // This link still works after an upgrade has replaced our binary.
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command.args(["exec-server", &std::process::id().to_string(), "--"]).args(argv);
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_withheld(name)) {
            command.env_remove(name);
        }
        // A group of its own takes in what a wrapper script starts, and keeps a terminal's Ctrl-C from skipping the drain.
        command.envs(env).process_group(0).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let process = command.spawn().context("cannot start a process")?;
        let pid = process.id().context("the new process has no id")?;
        let (output, log_ended) = log.follow(reader);
        Ok(Child { pid, output, process, log_ended, container: None })
    }

    pub async fn wait(&mut self) -> Option<ExitStatus> {
        let status = self.process.wait().await.ok()?;
        // An engine reports a signal as a shell does.
        let signal = status.code().filter(|code| self.container.is_some() && (129..160).contains(code));
        Some(signal.map_or(status, |code| ExitStatus::from_raw(code - 128)))
    }

    /// Ends the whole group for certain, and reads its last lines.
    pub async fn end(&mut self) {
        self.signal(Signal::SIGTERM);
        let _ = timeout(TERM_TIMEOUT, self.wait()).await;
        self.kill().await;
    }

    /// The same, with no time to exit.
    pub async fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        if let Some((container, _)) = self.container.take() {
            // The engine passes on its last lines first.
            let _ = timeout(ENGINE_TIMEOUT, self.wait()).await;
            let _ = self.process.start_kill();
            container.remove().await;
        }
        self.wait().await;
        let _ = timeout(TERM_TIMEOUT, &mut self.log_ended).await;
    }

    fn signal(&self, signal: Signal) {
        // The id of a process that is not our child may have gone to another.
        let server = self.container.as_ref().and_then(|(_, server)| *server);
        if server.is_none_or(|server| Process::find(server.pid).is_some_and(|now| now.started == server.started)) {
            // This fails only when the group has already gone.
            let _ = killpg(Pid::from_raw(self.pid as i32), signal);
        }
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
