//! Gives a unit or a container that a server took over from its place back, and sees that it starts.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::replaced::Replaced;
use super::start::OnProgress;
use super::this_host::ThisHost;
use crate::deploy::{Need, Progress, Retired};
use crate::host::probe::port::{Port, Reuse};

const POLL: Duration = Duration::from_millis(200);
/// It may not listen where its heirs did. Having run for this long, it has got past binding its port.
const SETTLED: Duration = Duration::from_secs(10);

pub fn reinstate(host: &ThisHost, unit: &str, before: &Retired, events: OnProgress) -> Result<()> {
    let replaced = Replaced::find(host, unit).with_context(|| format!("{unit} is gone"))?;
    if before.was_enabled {
        replaced.enable()?;
    }
    if !before.was_active {
        return Ok(());
    }
    let ports: Vec<Port> = before.heirs.iter().map(|heir| Port::new(&heir.bind, heir.port)).collect();
    events(Progress::Waiting(format!("{unit} to start")));
    let in_the_way = ports.iter().find(|port| is_held_by_closed_connections(port));
    if starts(&replaced, &ports)? {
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
    ensure!(in_the_way.is_some() && starts(&replaced, &ports)?, "{unit} does not start; its log says why");
    Ok(())
}

fn is_held_by_closed_connections(port: &Port) -> bool {
    port.listeners().is_empty() && port.is_closed_to(Reuse::Neither)
}

fn starts(replaced: &Replaced, ports: &[Port]) -> Result<bool> {
    replaced.start()?;
    let started = Instant::now();
    loop {
        sleep(POLL);
        let info = replaced.info()?;
        if info.is_between_starts || !(info.is_active || info.is_queued) {
            return Ok(false);
        } else if started.elapsed() > SETTLED || ports.iter().all(|port| !port.listeners().is_empty()) {
            return Ok(true);
        }
    }
}
