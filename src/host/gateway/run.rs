//! A relay's life: it takes over the sockets, serves, and leaves without cutting a request.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::handover::Handover;
use super::ports::Ports;
use super::relay::{Phase, Relay};
use super::{control, peers, say, turns};
use crate::base::{expand_home, files, own_home};
use crate::config::{Manager, Site};
use crate::deploy::{GatewayTable, Layout, RelayReport};
use crate::host::probe::stamps;

/// A port is usually about to be given up by the server that had it. One that is not is tried less and less often.
const BIND_RETRY: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(2)];
/// How long a relay that is told to stop lets its servers finish. The unit allows a little more.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn run_relay(site: &Site) -> Result<()> {
    let layout = Layout::new(expand_home(&site.state_dir, &own_home()));
    let binary = stamps::of_file("/proc/self/exe".as_ref());
    let run_dir = control::own_run_dir(&layout);
    let commands = control::listen(&run_dir).context("cannot make the relay's socket")?;
    let turns_lock = std::fs::File::create(run_dir.join("turns.lock")).context("cannot make the scheduler's lock")?;
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    #[cfg(target_os = "linux")]
    if site.manager == Manager::System {
        give_up_root().context("cannot give up root")?;
    }
    let [mut retire, mut terminate] = [signal(SignalKind::user_defined1())?, signal(SignalKind::terminate())?];

    let read_table = || files::read_json::<GatewayTable>(&layout.gateway_table())?.context("the gateway has no table");
    let relay = Rc::new(Relay::new(read_table()?, most_files));
    let keeper = Handover::from_stdin()?;
    let mut ports = Ports::inherit(keeper.receive().await.context("the keeper has gone")?);
    ports.follow(&relay);
    keeper.send(&ports.sockets())?;
    tokio::task::spawn_local(peers::keep_polling(relay.clone()));
    tokio::task::spawn_local(turns::keep_scheduling(relay.clone(), turns_lock, run_dir));
    say(&format!("relaying as process {}", std::process::id()));

    let (mut changed_at, mut stop_by, mut has_keeper) = (Instant::now(), None, true);
    while relay.phase() == Phase::Serving
        || (relay.connections.get() > 0 && stop_by.is_none_or(|time| Instant::now() < time))
    {
        let must_look_again = relay.phase() != Phase::Serving || !ports.unbound.is_empty();
        let mut asker = None;
        tokio::select! {
            Ok((stream, _)) = commands.accept() => asker = Some(stream),
            _ = retire.recv() => relay.enter(Phase::Retiring),
            _ = terminate.recv() => {
                relay.enter(Phase::Stopping);
                stop_by = Some(Instant::now() + STOP_TIMEOUT);
            }
            None = keeper.receive(), if has_keeper => {
                has_keeper = false;
                // systemd starts another by itself.
                if site.manager == Manager::None && relay.phase() == Phase::Serving && start_keeper(site, &layout, &ports).is_ok() {
                    relay.enter(Phase::Retiring);
                }
            }
            () = sleep((changed_at.elapsed() / 100).clamp(BIND_RETRY[0], BIND_RETRY[1])), if must_look_again => {}
        }
        // One that was replaced because its socket was deleted is never asked, and its requests wait for the news too.
        let must_read = asker.is_some() || relay.phase() == Phase::Retiring;
        // The last table stands if this one is damaged, which the agent sees for itself.
        if must_read && read_table().is_ok_and(|table| relay.set_table(table)) {
            changed_at = Instant::now();
        }
        if relay.phase() != Phase::Serving {
            ports.leave(&relay);
        } else if ports.follow(&relay) {
            let _ = keeper.send(&ports.sockets());
        }
        if let Some(mut stream) = asker {
            let mut report = RelayReport { binary, ..relay.report() };
            report.problems.extend(ports.unbound.iter().cloned());
            let _ = stream.write_all(&serde_json::to_vec(&report)?).await;
        }
    }
    Ok(())
}

/// Without systemd, nothing else would.
fn start_keeper(site: &Site, layout: &Layout, ports: &Ports) -> std::io::Result<()> {
    let (keeper, input) = Handover::pair()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0(layout.binary()).args(["gateway", "--inherit"]).args(site.to_args());
    command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    keeper.send(&ports.sockets())
}

/// It keeps what it takes to read keys and the servers' private folders, and to bind a low port. It can write nowhere.
#[cfg(target_os = "linux")]
fn give_up_root() -> Result<()> {
    use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_keep_capabilities};
    const NOBODY: u32 = 65_534;
    set_keep_capabilities(true)?;
    nix::unistd::setgroups(&[])?;
    nix::unistd::setgid(NOBODY.into())?;
    nix::unistd::setuid(NOBODY.into())?;
    let kept = CapabilitySet::DAC_READ_SEARCH | CapabilitySet::NET_BIND_SERVICE;
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )?)
}
