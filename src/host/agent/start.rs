//! Starts one server and waits until it has loaded.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::gates::Gates;
use super::logs;
use super::supervisors::is_supervised;
use super::this_host::ThisHost;
use crate::deploy::{Need, Order, Progress, ServerSpec, ServerState, Status};
use crate::host::gateway::MEMORY_TIMEOUT;
use crate::host::probe::gpus::{Driver, LiveGpu};

/// Short, so that verification gets in before the clients that are waiting for the same moment.
const POLL: Duration = Duration::from_millis(10);
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);

/// Where a change's events go.
pub type OnProgress<'a> = &'a dyn Fn(Progress);

#[derive(Debug)]
pub struct StartFailure {
    pub cause: String,
    /// The lines of the server's log that explain it.
    pub log: Vec<String>,
}

impl From<anyhow::Error> for StartFailure {
    fn from(error: anyhow::Error) -> StartFailure {
        StartFailure { cause: format!("{error:#}"), log: Vec::new() }
    }
}

/// Fails at the server's first fault, or for a need that is not met in time. Its supervisor may still be trying.
/// One that is on demand stays claimed.
pub fn start(
    host: &ThisHost,
    name: &str,
    server: &ServerSpec,
    driver: &Driver,
    events: OnProgress,
) -> Result<Status, StartFailure> {
    let gates = Gates { host, events };
    gates.claim(&server.launch.name, server)?;
    if !server.is_on_demand() {
        return start_unless(&|| false, host, name, server, driver, events);
    }
    start_unloaded(host, name, server)?;
    wait_for_memory(server, driver, events);
    gates.load(name, &server.launch.name)
}

/// Starts the supervisor of an on-demand server, and returns once that takes orders.
pub fn start_unloaded(host: &ThisHost, name: &str, server: &ServerSpec) -> Result<(), StartFailure> {
    host.launch(server)?;
    let launched = Instant::now();
    while host.order(&server.launch.name, Order::Tell).is_err() {
        if launched.elapsed() > STATUS_TIMEOUT {
            let log = logs::last_lines(host, &server.launch.name);
            return Err(StartFailure { cause: format!("{name}: its supervisor did not start"), log });
        }
        sleep(POLL);
    }
    Ok(())
}

/// Starts one that always runs, with no claim, and stops waiting once `is_cancelled`. It is then still loading.
pub fn start_unless(
    is_cancelled: &dyn Fn() -> bool,
    host: &ThisHost,
    name: &str,
    server: &ServerSpec,
    driver: &Driver,
    events: OnProgress,
) -> Result<Status, StartFailure> {
    wait_for_memory(server, driver, events);
    let mut launching = host.launch(server)?;
    let (launched, mut last_event, start_timeout) = (Instant::now(), None, server.launch.start_timeout);
    while !is_cancelled() {
        // Asked first, so that a supervisor's last words are read before it is given up.
        let is_over = launching.is_over();
        let event = match host.status_of(&server.launch.name) {
            Some(status) if status.state.is_serving() && is_supervised(&status) => return Ok(status),
            Some(Status { last_cause: Some(cause), last_lines, .. }) => {
                return Err(StartFailure { cause: format!("{name}: {cause}"), log: last_lines });
            }
            Some(Status { need: Some(need), pid: None, last_lines, .. })
                if launched.elapsed() >= need.timeout_in_a_change(start_timeout) =>
            {
                return Err(StartFailure { cause: format!("{name}: {}", need.cause()), log: last_lines });
            }
            None if host.systemd.is_none() && launched.elapsed() > STATUS_TIMEOUT => {
                return Err(anyhow!("{name}: its supervisor writes no status; is the disk full?").into());
            }
            None if launched.elapsed() > STATUS_TIMEOUT.max(start_timeout) => {
                return Err(anyhow!("{name}: systemd does not start its unit; see `systemctl list-jobs` there").into());
            }
            status if is_over || status.as_ref().is_some_and(|status| status.state == ServerState::Stopped) => {
                let cause =
                    if status.is_some() { "it was stopped while it loaded" } else { "its supervisor did not start" };
                return Err(StartFailure {
                    cause: format!("{name}: {cause}"),
                    log: logs::last_lines(host, &server.launch.name),
                });
            }
            status => progress_of(name, status),
        };
        if last_event.replace(event.clone()).as_ref() != Some(&event) {
            events(event);
        }
        sleep(POLL);
    }
    Err(anyhow!("{name}: it was cut short").into())
}

pub fn progress_of(name: &str, status: Option<Status>) -> Progress {
    match status {
        Some(Status { need: Some(Need::Cards(_)), .. }) => Progress::Waiting(format!("{name} to find its cards")),
        Some(Status { need: Some(need), .. }) => Progress::Waiting(need.awaited()),
        status => {
            let percent = status.and_then(|status| status.load_progress).map(|share| (share * 100.0).floor() / 100.0);
            Progress::Loading { server: name.into(), progress: percent }
        }
    }
}

/// A request fails before the supervisor has seen why, so its verdict is given a moment.
pub fn last_words(host: &ThisHost, since: &Status) -> Option<StartFailure> {
    (0..20).find_map(|_| {
        sleep(POLL * 10);
        let status = host.status_of(&since.launch.name).filter(|status| status.pid != since.pid)?;
        Some(StartFailure { cause: status.last_cause?, log: status.last_lines })
    })
}

/// The first of a server's cards that does not have its peak free now.
pub fn short_card(server: &ServerSpec, driver: &Driver) -> Option<usize> {
    let gpus = if server.shares.is_empty() { Vec::new() } else { driver.read() };
    let mut shares = server.shares.iter();
    shares
        .find(|(index, share)| gpus.get(**index).and_then(LiveGpu::free_mib).is_some_and(|free| free < share.peak_mib))
        .map(|(index, _)| *index)
}

pub fn wait_for_memory(server: &ServerSpec, driver: &Driver, events: OnProgress) {
    let Some(card) = short_card(server, driver) else { return };
    events(Progress::Waiting(format!("memory to come back on card {card}")));
    let deadline = Instant::now() + MEMORY_TIMEOUT;
    while Instant::now() < deadline && short_card(server, driver).is_some() {
        sleep(POLL * 20);
    }
}
