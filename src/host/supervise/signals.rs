//! The signals that ask a process to stop, and the tie that makes it end with its parent.

use anyhow::{Result, ensure};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Stop([Signal; 3]);

impl Stop {
    pub fn listen() -> Result<Stop> {
        Ok(Stop([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?]))
    }

    pub async fn requested(&mut self) {
        let [terminate, interrupt, hangup] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

/// Has the kernel send this process a signal when its parent dies.
pub fn tie_to_parent(parent: u32, signal: nix::sys::signal::Signal) -> Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(signal)?;
    ensure!(std::os::unix::process::parent_id() == parent, "its parent ended before {signal} could be arranged");
    Ok(())
}
