//! Holds the gateway's sockets, and keeps a relay running on them. SIGHUP replaces the relay with the installed binary.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sd_notify::NotifyState;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

use super::control;
use super::handover::Handover;
use crate::base::{expand_home, own_home};
use crate::config::{Manager, Site};
use crate::deploy::Layout;
use crate::host::supervise::Log;
use crate::llama::log::Level;

/// A relay that ends sooner than this is not replaced at once, since the next would too.
const SHORTEST_LIFE: Duration = Duration::from_millis(250);

struct RelayProcess {
    child: Child,
    handover: Handover,
    started: Instant,
}

/// With `inherits`, it was started by a relay whose keeper had gone, and is sent that relay's sockets.
pub async fn keep(site: &Site, inherits: bool) -> Result<()> {
    let layout = Layout::new(expand_home(&site.state_dir, &own_home()));
    let log = Log::open((site.manager == Manager::None).then(|| layout.logs(Layout::GATEWAY_LOG)))?;
    let run_dir = control::own_run_dir(&layout);
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&run_dir)?;
    let only_one = File::open(&run_dir)?;
    only_one.try_lock().context("this fleet's gateway is already running")?;
    let [mut terminate, mut interrupt] = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let [mut hang_up, mut child_ended] = [signal(SignalKind::hangup())?, signal(SignalKind::child())?];

    let mut sockets =
        if inherits { Handover::from_stdin()?.receive().await.unwrap_or_default() } else { from_systemd() };
    let spawn = |sockets: &[OwnedFd]| RelayProcess::spawn(site, &layout, sockets, &log);
    let (mut current, mut successor, mut retired) = (spawn(&sockets)?, None::<RelayProcess>, Vec::new());
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hang_up.recv() => match spawn(&sockets) {
                Ok(relay) => successor.replace(relay).iter().for_each(|unready| unready.signal(Signal::SIGKILL)),
                Err(error) => log.say(Level::Error, &format!("{error:#}")),
            },
            _ = child_ended.recv() => retired.retain_mut(|old: &mut RelayProcess| matches!(old.child.try_wait(), Ok(None))),
            sent = current.handover.receive() => match sent {
                Some(sent) => sockets = keep_with_systemd(sent),
                None => {
                    let ending = current.child.wait().await.map_or("an unknown status".into(), |status| status.to_string());
                    log.say(Level::Error, &format!("the relay ended with {ending}; starting another"));
                    tokio::time::sleep(SHORTEST_LIFE.saturating_sub(current.started.elapsed())).await;
                    current = spawn(&sockets)?;
                }
            },
            Some(sent) = async { Some(successor.as_ref()?.handover.receive().await) } => match sent.zip(successor.take()) {
                Some((sent, ready)) => {
                    sockets = keep_with_systemd(sent);
                    current.signal(Signal::SIGUSR1);
                    retired.push(std::mem::replace(&mut current, ready));
                }
                None => log.say(Level::Error, "the new relay did not start, so the old one stays"),
            },
        }
    }

    drop(sockets);
    retired.extend(successor.into_iter().chain([current]));
    retired.iter().for_each(|relay| relay.signal(Signal::SIGTERM));
    for relay in &mut retired {
        let _ = relay.child.wait().await;
    }
    Ok(())
}

impl RelayProcess {
    fn spawn(site: &Site, layout: &Layout, sockets: &[OwnedFd], log: &Log) -> Result<RelayProcess> {
        let ((handover, input), (reader, writer)) = (Handover::pair()?, std::io::pipe()?);
        // Ours still runs when the state folder has been deleted.
        let program = if layout.binary().exists() { layout.binary() } else { "/proc/self/exe".into() };
        let mut command = Command::new(program);
        command.arg("relay").args(site.to_args()).env_remove("NOTIFY_SOCKET");
        // Most of a connection's buffers is never written, so its pages would become resident only over hours of reuse.
        // glibc then fills each block as it is taken, and wipes it, with any key or prompt, as it is freed.
        command.env("MALLOC_PERTURB_", "255");
        let child =
            command.stdin(input).stdout(writer.try_clone()?).stderr(writer).spawn().context("cannot start a relay")?;
        log.follow(reader);
        // If it has ended already, that is heard next.
        let _ = handover.send(sockets);
        Ok(RelayProcess { child, handover, started: Instant::now() })
    }

    fn signal(&self, signal: Signal) {
        let _ = self.child.id().map(|pid| kill(Pid::from_raw(pid as i32), signal));
    }
}

/// What an earlier keeper left with systemd.
fn from_systemd() -> Vec<OwnedFd> {
    let mut passed = listenfd::ListenFd::from_env();
    (0..passed.len()).filter_map(|index| passed.take_tcp_listener(index).ok().flatten()).map(OwnedFd::from).collect()
}

/// systemd keeps a copy of each, until the relay shuts it down, in case the keeper itself is killed.
fn keep_with_systemd(sockets: Vec<OwnedFd>) -> Vec<OwnedFd> {
    let _ = sd_notify::notify_with_fds(&[NotifyState::FdStore], &Vec::from_iter(sockets.iter().map(AsFd::as_fd)));
    sockets
}
