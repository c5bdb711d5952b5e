//! One server's start, readiness, liveness, restarts and drain. It is the same with systemd and without.

mod answers;
mod cards;
mod cause;
mod child;
mod container;
mod kernel_cache;
mod liveness;
mod loading;
mod log;
mod needs;
mod orders;
mod output;
mod prepare;
mod probe;
mod report;
mod restarts;
mod saved_slots;
mod signals;
mod sizing;
mod watch;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use self::cause::{Cause, Outlook};
use self::child::Child;
pub use self::child::exec_tied_to_parent;
pub use self::container::guard as guard_container;
pub use self::log::Log;
use self::orders::{OrderDesk, RestoreOrders};
use self::report::Reporter;
use self::restarts::Restarts;
use self::saved_slots::SavedSlots;
pub use self::signals::{Stop, tie_to_parent};
pub use self::sizing::ask_sizes;
use crate::deploy::{Launch, Layout, LoadStage, Need, ServerState};
use crate::llama::log::Level;

/// Without systemd, the runtime folder is in the state folder, and goes when someone deletes that.
const LOST_FILE_POLL: Duration = Duration::from_secs(3);
const NEED_POLL: Duration = Duration::from_millis(500);
/// A card or a library is sought by starting the server, which costs more: so often, and less often as time passes.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(15)];

/// Supervises until told to stop, and returns true; or until it gives up, and returns false.
/// A detached supervisor keeps its own log, in the state folder.
pub async fn run(launch: Launch, is_detached: bool) -> Result<bool> {
    let layout = Layout::new(prepare::state_dir(&launch));
    let run_dir = std::env::var_os("RUNTIME_DIRECTORY").map_or_else(|| layout.run_dir(&launch.name), PathBuf::from);
    let log = Log::open(is_detached.then(|| layout.logs(&launch.name)))?;
    let stop = Stop::listen()?;
    let reporter = Reporter::start(&launch, &run_dir, &log);
    let (desk, restores) = OrderDesk::new(&reporter.standing, prepare::pins(&launch, &layout).host.card_order());
    if launch.is_on_demand || launch.keep_cache.is_some() {
        desk.open(&run_dir).context("cannot make the socket for orders")?;
    }
    let restarts = Restarts::new(&launch);
    let mut supervisor = Supervisor { launch, layout, run_dir, log, stop, reporter, restarts, restores };
    let has_given_up = if supervisor.launch.is_on_demand {
        supervisor.serve_on_demand().await;
        false
    } else {
        supervisor.keep_serving().await
    };
    prepare::forget_keys(&supervisor.run_dir);
    supervisor.reporter.finish(if has_given_up { ServerState::Failed } else { ServerState::Stopped });
    Ok(!has_given_up)
}

struct Supervisor {
    launch: Launch,
    layout: Layout,
    run_dir: PathBuf,
    log: Log,
    stop: Stop,
    reporter: Reporter,
    restarts: Restarts,
    restores: RestoreOrders,
}

impl Supervisor {
    /// Returns whether it gave up.
    async fn keep_serving(&mut self) -> bool {
        let mut waiting_since = None;
        while self.wait_for_needs().await {
            let End::Fault(cause) = self.serve_once().await else { break };
            // A file or an address that went away during the load explains whatever the server said.
            if self.reporter.state() == ServerState::Loading && self.unmet_need().await.is_some() {
                continue;
            }
            let pause = match &cause.outlook {
                Outlook::Needs(need) => {
                    self.reporter.waiting(need, &cause.lines);
                    let waited = waiting_since.get_or_insert_with(Instant::now).elapsed();
                    (waited / 20).clamp(RETRY_PAUSES[0], RETRY_PAUSES[1])
                }
                outlook => {
                    waiting_since = None;
                    let pause = (*outlook == Outlook::MayHeal).then(|| self.restarts.allow(Instant::now())).flatten();
                    self.reporter.ended(cause, pause);
                    let Some(pause) = pause else { return true };
                    pause
                }
            };
            if !self.pause(pause).await {
                break;
            }
        }
        false
    }

    /// It never starts the server by itself, since only the gateway knows whether there is room.
    async fn serve_on_demand(&mut self) {
        loop {
            tokio::select! {
                biased;
                () = self.stop.requested() => return,
                () = self.reporter.until(LoadStage::Loading) => self.reporter.loading(),
                () = tokio::time::sleep(LOST_FILE_POLL) => {
                    self.reporter.update(|_| {});
                    continue;
                }
            }
            let need = tokio::select! {
                need = self.unmet_need() => need,
                () = self.stop.requested() => return,
            };
            let end = match need {
                Some(need) => End::Fault(Cause::needing(need)),
                None => self.serve_once().await,
            };
            match end {
                End::Stopped => return,
                End::Unloaded => self.reporter.unloaded(None, false),
                End::Fault(cause) => {
                    let has_failed =
                        self.reporter.state() == ServerState::Loading || self.restarts.allow(Instant::now()).is_none();
                    self.reporter.unloaded(Some(cause), has_failed);
                }
            }
        }
    }

    /// Returns false if we were told to stop.
    async fn pause(&mut self, time: Duration) -> bool {
        tokio::time::timeout(time, self.stop.requested()).await.is_err()
    }

    /// The same.
    async fn wait_for_needs(&mut self) -> bool {
        loop {
            let need = tokio::select! {
                need = self.unmet_need() => need,
                () = self.stop.requested() => return false,
            };
            let Some(need) = need else { return true };
            self.reporter.waiting(&need, &[]);
            if !self.pause(NEED_POLL).await {
                return false;
            }
        }
    }

    /// On a thread, since a mount whose server has gone blocks whoever looks at it.
    fn unmet_need(&self) -> impl Future<Output = Option<Need>> + use<> {
        let (launch, layout, awaited) = (self.launch.clone(), self.layout.clone(), self.reporter.need().cloned());
        let look = tokio::task::spawn_blocking(move || needs::first_unmet(&launch, &layout, awaited));
        async { look.await.ok().flatten() }
    }

    /// Runs the server until it ends.
    async fn serve_once(&mut self) -> End {
        let spawned = async {
            let mut prepared = prepare::prepare(&self.launch, &self.layout, &self.run_dir)?;
            if prepared.is_kept_copy {
                let text = format!("{} has changed since it was applied, so its copy runs", self.launch.program());
                self.log.say(Level::Warning, &text);
            }
            needs::reuse_port_if_useful(&mut prepared);
            let saved = SavedSlots::arrange(&self.launch, &self.layout, &mut prepared, &self.log);
            anyhow::Ok((Child::start(&self.launch, &prepared, &self.run_dir, &self.log).await?, prepared, saved))
        };
        let (mut child, prepared, saved) = match spawned.await {
            Ok(spawned) => spawned,
            Err(error) => return End::Fault(Cause::new(Outlook::Hopeless, format!("{error:#}"))),
        };
        self.reporter.spawned(child.pid, &prepared);
        let probe = probe::Probe::new(child.pid, &prepared, child.output.clone());
        let (is_on_demand, until_told_to_unload) =
            (self.launch.is_on_demand, self.reporter.until(LoadStage::Unloading));
        let ending = tokio::select! {
            status = child.wait() => Ending::Exited(status),
            cause = watch::until_faulty(&self.launch, &probe, saved.as_ref(), &mut self.reporter) => Ending::Faulty(cause),
            never = watch::restore_when_told(&probe, saved.as_ref(), &mut self.restores) => match never {},
            () = async { until_told_to_unload.await; watch::until_idle(&probe).await }, if is_on_demand => Ending::Unloaded,
            () = self.stop.requested() => Ending::Stopped,
        };
        self.reporter.leaving();
        self.reporter.kept_cache(probe.output.kept_cache());
        if matches!(ending, Ending::Stopped) {
            self.log.say(Level::Info, "told to stop");
        }
        if matches!(ending, Ending::Stopped | Ending::Unloaded) && self.reporter.state().is_serving() {
            tokio::select! {
                _ = child.wait() => {}
                () = self.wind_down(&probe, saved.as_ref(), matches!(ending, Ending::Stopped)) => {}
            }
        }
        child.end().await;
        let lines = child.output.tail();
        match ending {
            Ending::Stopped => End::Stopped,
            Ending::Unloaded => End::Unloaded,
            Ending::Faulty(cause) => End::Fault(cause.shown_by(&lines)),
            Ending::Exited(status) => {
                let ending = status.map_or("an unknown status".into(), |status| status.to_string());
                self.log.say(
                    Level::Info,
                    &format!("llama-server ended while {}, with {ending}", self.reporter.state().name()),
                );
                End::Fault(Cause::of_exit(status, &lines, &self.launch, &prepared.port, self.reporter.state()))
            }
        }
    }

    async fn wind_down(&self, probe: &probe::Probe, saved: Option<&SavedSlots>, is_stopping: bool) {
        if is_stopping {
            self.reporter.stopping();
            watch::drain(probe, self.launch.drain_timeout, &self.log).await;
        }
        // One that sleeps has given up its slots already.
        if let Some(saved) = saved
            && !watch::is_asleep(probe, NEED_POLL).await
        {
            saved.save(probe).await;
        }
    }
}

/// What first told that the server would end.
enum Ending {
    Exited(Option<std::process::ExitStatus>),
    Faulty(Cause),
    Unloaded,
    Stopped,
}

enum End {
    Fault(Cause),
    Unloaded,
    Stopped,
}
