//! Gives a unit that a server took over from its place back, and sees that it starts.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::start::OnProgress;
use super::systemd::Systemd;
use crate::deploy::{Need, Progress, Retired};
use crate::host::probe::port::{Port, Reuse};

const POLL: Duration = Duration::from_millis(200);
/// It may not listen where its heirs did. Having run for this long, it has got past binding its port.
const SETTLED: Duration = Duration::from_secs(10);

pub fn reinstate(systemd: &Systemd, unit: &str, before: &Retired, events: OnProgress) -> Result<()> {
    if before.was_enabled {
        systemd.enable(unit)?;
    }
    if !before.was_active {
        return Ok(());
    }
    let ports: Vec<Port> = before.heirs.iter().map(|heir| Port::new(&heir.bind, heir.port)).collect();
    events(Progress::Waiting(format!("{unit} to start")));
    let in_the_way = ports.iter().find(|port| is_held_by_closed_connections(port));
    if starts(systemd, unit, &ports)? {
        return Ok(());
    }
    // Its build may set other socket options than our server did.
    if let Some(port) = in_the_way {
        let need = Need::ClosedConnections(port.number);
        events(Progress::Waiting(need.awaited()));
        let deadline = Instant::now() + need.timeout_in_a_change(Duration::ZERO);
        while Instant::now() < deadline && ports.iter().any(is_held_by_closed_connections) {
            sleep(POLL);
        }
    }
    ensure!(in_the_way.is_some() && starts(systemd, unit, &ports)?, "{unit} does not start; its journal says why");
    Ok(())
}

fn is_held_by_closed_connections(port: &Port) -> bool {
    port.listeners().is_empty() && port.is_closed_to(Reuse::Neither)
}

fn starts(systemd: &Systemd, unit: &str, ports: &[Port]) -> Result<bool> {
    systemd.queue_start(unit)?;
    let started = Instant::now();
    loop {
        sleep(POLL);
        let info = systemd.info(unit)?;
        if info.is_between_starts || !(info.is_active || info.is_queued) {
            return Ok(false);
        } else if started.elapsed() > SETTLED || ports.iter().all(|port| !port.listeners().is_empty()) {
            return Ok(true);
        }
    }
}
