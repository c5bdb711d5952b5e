//! `fleet run`: this machine's servers in the foreground, as a container's first process.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use super::boot::bring_up;
use super::gates::Gates;
use super::logs::LogFiles;
use super::records::Record;
use super::this_host::ThisHost;
use super::{gateway, locks, supervisors};
use crate::base::files;
use crate::base::machine::{expand_home, own_home};
use crate::base::text::count;
use crate::config::{Manager, Site};
use crate::deploy::{Layout, LogLine, ServerState, State, second_name};

const TICK: Duration = Duration::from_millis(200);
const TICKS_BETWEEN_CHECKS: u32 = 5;

/// The fleet that is deployed on a machine that has no checkout: the one that this binary was uploaded for, or the only one.
pub fn find_site() -> Result<Site> {
    let site_in = |folder: &Path| {
        let layout = Layout::new(folder);
        let spare = || Some(files::read_json::<Record>(&layout.spare_record()).ok()??.state);
        let state: State = files::read_json(&layout.state()).ok().flatten().or_else(spare)?;
        Some(Site {
            card_order: None,
            fleet: state.fleet,
            manager: state.manager,
            state_dir: folder.display().to_string(),
        })
    };
    if let Some(site) = std::env::current_exe().ok().and_then(|own| site_in(own.parent()?.parent()?)) {
        return Ok(site);
    }
    let usual =
        std::fs::read_dir(expand_home("~/.local/state/llama-fleet", &own_home())).into_iter().flatten().flatten();
    match <[Site; 1]>::try_from(usual.filter_map(|entry| site_in(&entry.path())).collect::<Vec<_>>()) {
        Ok([site]) => Ok(site),
        Err(sites) => bail!(
            "{} are deployed here; run the `bin/fleet` in one's state folder, or give `--fleet DIR`",
            count(sites.len(), "fleet")
        ),
    }
}

/// Runs until `stop` resolves, and returns true; or until every server has failed for good, and returns false.
pub async fn run_in_foreground(
    site: Site,
    stop: impl Future<Output = ()>,
    say: &dyn Fn(&str),
    print: &dyn Fn(&LogLine),
) -> Result<bool> {
    let host = ThisHost::open(site.clone())?;
    ensure!(
        host.site.manager == Manager::None,
        "the servers here run under systemd; take them down first, with `fleet down`"
    );
    let names: Vec<String> = host
        .generation
        .clone()
        .context("nothing is deployed here; run `fleet apply`, or `fleet run` without `--deployed`")?
        .servers
        .into_keys()
        .collect();
    let names = Vec::from_iter(
        names.into_iter().flat_map(|name| [second_name(&name), name]).chain([Layout::GATEWAY_LOG.into()]),
    );
    let mut logs = LogFiles::from_now(&host, &names);
    let (sender, news) = mpsc::channel::<String>();
    let mut report = || {
        news.try_iter().for_each(|text| say(&text));
        logs.read_new().iter().for_each(print);
    };
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;

    let is_stopping = Arc::new(AtomicBool::new(false));
    let has_ended = Arc::new(AtomicBool::new(false));
    // Supervisors end with the thread that started them, so this one lasts as long as the process.
    std::thread::spawn({
        let (site, is_stopping, has_ended) = (site.clone(), is_stopping.clone(), has_ended.clone());
        move || {
            let say = |text: &str| drop(sender.send(text.into()));
            keep_up(&site, &say, &is_stopping).unwrap_or_else(|error| say(&format!("{error:#}")));
            has_ended.store(true, Ordering::Relaxed);
            loop {
                std::thread::park();
            }
        }
    });

    let was_told = tokio::select! {
        () = stop => true,
        () = tend(&mut report, || has_ended.load(Ordering::Relaxed)) => false,
    };
    is_stopping.store(true, Ordering::Relaxed);
    let stopping = std::thread::spawn(move || stop_all(&site));
    tend(&mut report, || stopping.is_finished()).await;
    stopping.join().map_err(|_| anyhow::anyhow!("stopping the servers failed"))??;
    Ok(was_told)
}

/// Reports, and reaps children, orphans included, until `is_done`.
async fn tend(report: &mut impl FnMut(), is_done: impl Fn() -> bool) {
    loop {
        let was_done = is_done();
        while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status != WaitStatus::StillAlive) {}
        report();
        if was_done {
            return;
        }
        tokio::time::sleep(TICK).await;
    }
}

/// Does what systemd would: starts the servers, and replaces a supervisor that is killed.
fn keep_up(site: &Site, say: &dyn Fn(&str), is_stopping: &AtomicBool) -> Result<()> {
    let is_stopping = || is_stopping.load(Ordering::Relaxed);
    bring_up(site, true, say, &is_stopping)?;
    loop {
        std::thread::sleep(TICK * TICKS_BETWEEN_CHECKS);
        let host = ThisHost { ties_supervisors: true, ..ThisHost::open(site.clone())? };
        if is_stopping() || locks::holder(&host.layout).is_some() {
            continue;
        }
        let generation = host.generation.as_ref().context("the fleet was taken down")?;
        let wanted: Vec<_> = generation.servers.iter().filter(|(name, server)| host.should_run(name, server)).collect();
        let supervised: Vec<String> = supervisors::of(site).into_iter().map(|(_, launch)| launch.name).collect();
        let (failed, lost): (Vec<_>, Vec<_>) = wanted
            .iter()
            .filter(|(name, _)| !supervised.contains(&host.renames.process_of(name)))
            .partition(|(name, _)| host.last_status(name).is_some_and(|status| status.state == ServerState::Failed));
        ensure!(wanted.is_empty() || failed.len() < wanted.len(), "every server has failed");
        for (name, server) in lost {
            say(&format!("the supervisor of {name} has gone; starting another"));
            host.stop(name)?;
            host.launch(server)?;
            Gates { host: &host, events: &|_| {} }.open(name, server)?;
        }
        if let Some(spec) = generation.gateway.as_ref().filter(|_| supervisors::keeper_of(site).is_none()) {
            say("the gateway has gone; starting another");
            gateway::bring_up(&host, spec)?;
        }
        let _ = host.start_recorder();
    }
}

/// All at once, since a container is given one grace period for them all.
fn stop_all(site: &Site) -> Result<()> {
    let host = &ThisHost::open(site.clone())?;
    let stopped: Result<()> = std::thread::scope(|scope| {
        let stops: Vec<_> = host.servers().map(|(name, _)| scope.spawn(move || host.stop(name))).collect();
        let stops = stops.into_iter().chain([scope.spawn(|| gateway::stop(host))]);
        stops.filter_map(|stop| stop.join().ok()).collect()
    });
    stopped.and(host.remove_recorder())
}
