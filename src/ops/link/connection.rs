//! The pipes to one host's ssh or agent. No read or write waits without a deadline.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::IgnoredAny;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::SemaphorePermit;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use super::target::Target;
use crate::base::printable;
use crate::config::Manager;
use crate::deploy::{Message, frame};

/// How long a host may give no sign of life.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// An older agent sends a whole inventory as one line.
const MAX_LINE_BYTES: u64 = 256 << 20;
const COMPLAINT_BYTES: usize = 4096;

/// Why a connection is of no more use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Closed,
    /// The host did not do this, as a phrase, within this time.
    Overdue(&'static str, Duration),
}

#[derive(Clone, Copy)]
pub struct Deadline {
    at: Instant,
    loss: Loss,
}

impl Deadline {
    pub fn after(time: Duration, failure: &'static str) -> Deadline {
        Deadline { at: Instant::now() + time, loss: Loss::Overdue(failure, time) }
    }
}

pub struct Connection {
    child: Child,
    pub input: ChildStdin,
    pub output: HostOutput,
    complaints: JoinHandle<String>,
    /// False for an agent of release 0.1, which has no heartbeat either.
    pub is_framed: bool,
    _slot: SemaphorePermit<'static>,
}

pub struct HostOutput(BufReader<ChildStdout>);

impl HostOutput {
    pub async fn line(&mut self, deadline: Deadline) -> Result<Vec<u8>, Loss> {
        let mut line = Vec::new();
        match timeout_at(deadline.at, (&mut self.0).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)).await {
            Ok(Ok(1..)) => {
                line.pop_if(|byte| *byte == b'\n');
                Ok(line)
            }
            Ok(_) => Err(Loss::Closed),
            Err(_) => Err(deadline.loss),
        }
    }
}

impl Connection {
    pub fn start(mut command: Command, slot: SemaphorePermit<'static>) -> Result<Connection> {
        let program = command.as_std().get_program().to_string_lossy().into_owned();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(input), Some(output), Some(errors)) = pipes else { bail!("{program} has no pipes") };
        let (output, complaints) = (HostOutput(BufReader::new(output)), tokio::spawn(last_words(errors)));
        Ok(Connection { child, input, output, complaints, is_framed: false, _slot: slot })
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<(), Loss> {
        while !bytes.is_empty() {
            match timeout(SILENCE_TIMEOUT, self.input.write(bytes)).await {
                Ok(Ok(written @ 1..)) => bytes = &bytes[written..],
                Ok(_) => return Err(Loss::Closed),
                Err(_) => return Err(Loss::Overdue("its agent read nothing for", SILENCE_TIMEOUT)),
            }
        }
        Ok(())
    }

    /// The agent's next message, among whatever else the host prints. A heartbeat does not move the deadline.
    pub async fn message(&mut self, deadline: Option<Deadline>) -> Result<Vec<u8>, Loss> {
        let next_deadline = |is_framed: bool| {
            let heartbeat = Deadline::after(SILENCE_TIMEOUT, "its agent said nothing for");
            let never = Deadline::after(Duration::from_secs(u32::MAX.into()), "");
            let deadlines = [deadline, is_framed.then_some(heartbeat)];
            deadlines.into_iter().flatten().min_by_key(|deadline| deadline.at).unwrap_or(never)
        };
        let (mut message, mut due) = (Vec::new(), next_deadline(self.is_framed));
        loop {
            let line = self.output.line(due).await?;
            if let Some(piece) = frame::piece_in(&line) {
                message.extend(piece.bytes);
                if piece.is_last {
                    return Ok(message);
                }
                due = next_deadline(true);
            } else if let Some(whole) = unframed_message(&line).filter(|_| !self.is_framed) {
                return Ok(whole.to_vec());
            } else if !line.is_empty() {
                tracing::trace!("a host printed: {}", printable(&String::from_utf8_lossy(&line)));
            }
        }
    }

    /// What ssh, sudo or the shell said last is the cause.
    pub async fn explain(mut self, loss: Loss, target: &Target) -> anyhow::Error {
        if loss != Loss::Closed {
            let _ = self.child.start_kill();
        }
        let said = timeout(Duration::from_secs(1), &mut self.complaints).await.ok().and_then(Result::ok);
        let said = said.unwrap_or_default();
        tracing::debug!("{}: the link ended, having said {said:?}", target.name);
        let mut causes = Vec::from_iter(said.lines().map(str::trim).filter(|line| !line.is_empty()).map(printable));
        causes.drain(..causes.len().saturating_sub(3));
        match loss {
            Loss::Overdue(failure, time) => causes.insert(0, format!("{failure} {} s", time.as_secs())),
            Loss::Closed if causes.is_empty() => causes.push("the connection closed".into()),
            Loss::Closed => {}
        }
        let cure = match &target.access.ssh {
            _ if target.site.manager == Manager::System && said.contains("sudo") => {
                Some("system units need root, or `sudo` without a password".into())
            }
            Some(_) if said.contains("GLIBC_") => Some("name a binary built for that host in its `agent`".into()),
            _ if loss != Loss::Closed => Some("look there for a hung disk, login script or systemd".into()),
            Some(destination) if !said.contains("cannot install") => {
                Some(format!("check that `ssh {destination} true` works without a prompt"))
            }
            _ => None,
        };
        causes.extend(cure);
        anyhow::anyhow!(causes.join("; "))
    }
}

/// A job on the host may keep the other end open.
impl Drop for Connection {
    fn drop(&mut self) {
        self.complaints.abort();
    }
}

async fn last_words(mut errors: ChildStderr) -> String {
    let (mut kept, mut more) = (Vec::new(), [0; COMPLAINT_BYTES]);
    while let Ok(length @ 1..) = errors.read(&mut more).await {
        kept.extend(&more[..length]);
        kept.drain(..kept.len().saturating_sub(COMPLAINT_BYTES));
    }
    String::from_utf8_lossy(&kept).into_owned()
}

/// Another program may have left half a line before it.
fn unframed_message(line: &[u8]) -> Option<&[u8]> {
    let message = &line[line.iter().position(|byte| b"{\"".contains(byte))?..];
    serde_json::from_slice::<Message<IgnoredAny>>(message).is_ok().then_some(message)
}
