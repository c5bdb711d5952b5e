//! The detached process that runs a transaction. The agent only passes on what it says, so a lost link stops nothing.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::{Mutex, mpsc};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::getppid;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{output, send, transaction};
use crate::deploy::frame::HEARTBEAT_PERIOD;
use crate::deploy::{Change, Message, Outcome, Transaction};

/// The agent's side.
pub fn hand_over(transaction: &Transaction) -> Result<()> {
    let mut command = Command::new("/proc/self/exe");
    std::os::unix::process::CommandExt::arg0(&mut command, "fleet");
    // The variable tells the boot unit from a worker, and an agent that a CI service runs would pass it on.
    command.arg("worker").env_remove("INVOCATION_ID").current_dir("/");
    let mut worker = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start the worker")?;
    let (mut input, said) = worker.stdin.take().zip(worker.stdout.take()).context("the worker has no pipes")?;
    input.write_all(&serde_json::to_vec(transaction)?)?;
    drop(input);
    if matches!(transaction.change, Change::Try(_)) {
        std::thread::spawn(exit_on_hang_up);
    }
    for line in BufReader::new(said).lines() {
        match line?.as_bytes() {
            [] => output::heartbeat()?,
            message => output::send_line(message)?,
        }
    }
    let status = worker.wait()?;
    ensure!(
        status.success(),
        "the change was cut short, since its worker ended with {status}; the next apply or boot undoes it"
    );
    Ok(())
}

/// A sweep may say nothing for minutes, and learns that its controller has gone by losing its parent.
fn exit_on_hang_up() {
    let stdin = std::io::stdin();
    // Asking for no event leaves the input unread. A hang-up is always reported.
    while poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::empty())], PollTimeout::NONE) == Err(Errno::EINTR) {}
    std::process::exit(0);
}

/// The worker's side.
pub fn work() -> Result<()> {
    let agent = getppid();
    nix::unistd::setsid().context("cannot detach")?;
    // System units run as other accounts, which must be able to read what is written for them.
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    let transaction: Transaction = serde_json::from_reader(std::io::stdin().lock())?;

    // A link that has stalled must not stall the change, so writing is another thread's job.
    let (sender, messages) = mpsc::channel::<Message<Outcome>>();
    let writer = std::thread::spawn(move || pass_on(&messages));
    // Sending fails once nobody listens, which changes nothing for the work.
    let events = |event| drop(sender.send(Message::Event(event)));
    let trace = transaction.is_traced.then(|| {
        let lines = tracing_subscriber::fmt::layer().with_writer(Mutex::new(TraceWriter(sender.clone())));
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::DEBUG);
        let plain = lines.without_time().with_level(false).with_target(false).with_ansi(false);
        tracing_subscriber::registry().with(plain).with(ours).set_default()
    });
    let outcome = transaction::carry_out(&transaction, &events, &|| getppid() != agent);
    tracing::debug!("the change ended: {outcome:?}");
    drop(trace);
    let _ = sender.send(Message::Reply(outcome.unwrap_or_else(|error| Outcome::Refused(format!("{error:#}")))));
    drop(sender);
    let _ = writer.join();
    Ok(())
}

/// An empty line is a heartbeat.
fn pass_on(messages: &mpsc::Receiver<Message<Outcome>>) -> Result<()> {
    loop {
        match messages.recv_timeout(HEARTBEAT_PERIOD) {
            Ok(message) => send(&message)?,
            Err(mpsc::RecvTimeoutError::Timeout) => output::send_line(b"")?,
            Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

/// Each write is one line of the trace.
struct TraceWriter(mpsc::Sender<Message<Outcome>>);

impl Write for TraceWriter {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let _ = self.0.send(Message::Trace(String::from_utf8_lossy(line).into()));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
