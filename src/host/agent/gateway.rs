//! Starts, upgrades and removes this host's gateway, and finds out how it is.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::this_host::ThisHost;
use super::{binary, detached, supervisors};
use crate::base::files;
use crate::deploy::{GatewaySpec, LiveGateway, RelayReport};
use crate::host::gateway::ask_relays;
use crate::host::probe::stamps;

const POLL: Duration = Duration::from_millis(20);
const START_TIMEOUT: Duration = Duration::from_secs(30);
/// A little more than its unit allows.
const STOP_TIMEOUT: Duration = Duration::from_secs(80);

fn run_dir(host: &ThisHost) -> PathBuf {
    host.systemd
        .as_ref()
        .map_or_else(|| host.layout.gateway_run_dir(), |systemd| systemd.runtime_path(&host.site.gateway_name()))
}

/// Each relay has read the table again by the time that it answers.
pub fn relays(host: &ThisHost) -> Vec<RelayReport> {
    ask_relays(&run_dir(host))
}

/// The one that takes new connections. It is the newest, should the one before it not have been told yet.
fn serving_relay(host: &ThisHost) -> Option<RelayReport> {
    let installed = stamps::of_file(&host.layout.binary());
    relays(host).into_iter().filter(|relay| !relay.is_retiring).max_by_key(|relay| relay.binary == installed)
}

fn is_current(host: &ThisHost, relay: &RelayReport) -> bool {
    relay.binary == stamps::of_file(&host.layout.binary())
}

fn unit_text(host: &ThisHost) -> Option<String> {
    std::fs::read_to_string(host.systemd.as_ref()?.unit_path(&host.site.gateway_unit_name())).ok()
}

/// Whether anything of one is there.
pub fn is_present(host: &ThisHost) -> bool {
    let is_ours = |text: String| text.is_empty() || crate::config::Site::owner_of(&text) == Some(&host.site.fleet);
    host.layout.gateway_table().exists()
        || unit_text(host).is_some_and(is_ours)
        || supervisors::keeper_of(&host.site).is_some()
}

pub fn observe(host: &ThisHost) -> Option<LiveGateway> {
    let deployed = host.generation.as_ref().and_then(|generation| generation.gateway.as_ref());
    if deployed.is_none() && !is_present(host) {
        return None;
    }
    let report = serving_relay(host);
    let is_edited = deployed.is_some_and(|spec| host.systemd.is_some() && spec.unit != unit_text(host));
    Some(LiveGateway {
        is_outdated: report.as_ref().is_some_and(|relay| !is_current(host, relay) || binary::is_outdated(&host.layout)),
        drift: Vec::from_iter(is_edited.then(|| "its unit was edited or deleted".into())),
        report,
    })
}

/// Its table must be written. A running one is never restarted: its keeper is only asked for a new relay.
pub fn bring_up(host: &ThisHost, spec: &GatewaySpec) -> Result<()> {
    let unit = host.site.gateway_unit_name();
    if let Some((systemd, text)) = host.systemd.as_ref().zip(spec.unit.as_ref()) {
        systemd.write_unit(&unit, text)?;
    }
    let is_up = || serving_relay(host).is_some_and(|relay| is_current(host, &relay));
    match (supervisors::keeper_of(&host.site), &host.systemd) {
        (Some(_), _) if is_up() => return Ok(()),
        (Some(keeper), _) => {
            kill(Pid::from_raw(keeper.pid as i32), Signal::SIGHUP).context("cannot signal the gateway")?
        }
        (None, Some(systemd)) => systemd.queue_start(&unit)?,
        (None, None) => spawn_keeper(host)?,
    }
    let deadline = Instant::now() + START_TIMEOUT;
    while !is_up() {
        if Instant::now() > deadline {
            bail!("the gateway does not start; `fleet logs --gateway` says why");
        }
        sleep(POLL);
    }
    Ok(())
}

fn spawn_keeper(host: &ThisHost) -> Result<()> {
    let mut command = Command::new(host.layout.binary());
    command
        .arg("gateway")
        .args(host.site.to_args())
        .args(host.ties_supervisors.then(|| format!("--parent={}", std::process::id())));
    command.env_remove("RUNTIME_DIRECTORY").env_remove("NOTIFY_SOCKET").env_remove("LISTEN_FDS");
    command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().map(drop).context("cannot start the gateway")
}

/// What keeps it from serving all that its table has.
pub fn problems(host: &ThisHost) -> Vec<String> {
    serving_relay(host).map(|relay| relay.problems).unwrap_or_default()
}

/// It finishes the requests that its servers have.
pub fn stop(host: &ThisHost) -> Result<()> {
    match (&host.systemd, supervisors::keeper_of(&host.site)) {
        (Some(systemd), _) => systemd.stop(&host.site.gateway_unit_name(), STOP_TIMEOUT),
        (None, keeper) => keeper.map_or(Ok(()), |keeper| detached::stop(&keeper, STOP_TIMEOUT)),
    }
}

pub fn remove(host: &ThisHost) -> Result<()> {
    stop(host)?;
    if let Some(systemd) = &host.systemd {
        systemd.remove_unit(&host.site.gateway_unit_name())?;
    }
    files::remove(&host.layout.gateway_run_dir())?;
    files::remove(&host.layout.gateway_table())
}
