//! A change's part in taking turns. It has the gateway make room before it starts anything, and while it holds that
//! claim, it steers an on-demand server itself.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::gates::Gates;
use super::gateway;
use super::start::{StartFailure, progress_of};
use super::supervisors::is_supervised;
use super::this_host::ThisHost;
use crate::deploy::{
    ChangeUnderWay, Footprint, Generation, Launch, LoadStage, Order, Progress, ServerSpec, Standing, Status, Tenant,
    UnloadReason,
};
use crate::host::probe::process::Process;
use crate::host::socket;

const POLL: Duration = Duration::from_millis(20);
/// A wait that is shorter than this is not worth a line.
const QUIET_FOR: Duration = Duration::from_millis(500);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

impl ThisHost {
    pub fn order(&self, process: &str, order: Order) -> Result<Standing> {
        let ask = || -> Result<Standing> {
            let mut stream = socket::connect(&self.run_dir(process).join(Order::FOLDER), Order::SOCKET)?;
            let work = if order == Order::Tell { Duration::ZERO } else { Launch::CACHE_TIMEOUT * 2 };
            stream.set_read_timeout(Some(ANSWER_TIMEOUT + work))?;
            stream.write_all(&order.as_line())?;
            Ok(serde_json::from_str(&BufReader::new(stream).lines().next().transpose()?.unwrap_or_default())?)
        };
        ask().with_context(|| format!("the supervisor of {process} takes no orders"))
    }

    pub fn holds_memory(&self, name: &str) -> bool {
        self.live_status(name).is_some_and(|status| status.state.may_hold_memory())
    }

    pub fn loaded_on_demand(&self) -> BTreeSet<String> {
        let loaded = self.servers().filter(|(name, server)| server.is_on_demand() && self.holds_memory(name));
        loaded.map(|(name, _)| name.clone()).collect()
    }

    /// A verification has overwritten a slot. The supervisor's log says if this fails.
    pub fn restore_slots(&self, server: &ServerSpec) {
        if server.launch.keep_cache.is_some() {
            let _ = self.order(&server.launch.name, Order::Restore);
        }
    }

    fn tenant(&self, process: String, server: &ServerSpec) -> Tenant {
        Tenant { run_dir: self.run_dir(&process), process, footprint: Footprint::of(server) }
    }

    /// One that is held down keeps its room.
    pub fn tenants_of(&self, generation: &Generation) -> Vec<Tenant> {
        let running = generation.servers.iter().filter(|(_, server)| server.is_running && !server.is_on_demand());
        running.map(|(name, server)| self.tenant(self.renames.process_of(name), server)).collect()
    }
}

/// With no claim, it only keeps warm servers from taking the room that the change frees.
pub fn under_way(claim: Option<Tenant>) -> Option<ChangeUnderWay> {
    Some(ChangeUnderWay { worker: Process::own_id(), claim })
}

impl Gates<'_> {
    /// Returns once there is room for a process. One that is on demand keeps it until `release`, and others for good.
    pub fn claim(&self, process: &str, server: &ServerSpec) -> Result<()> {
        let (claim, mut hold) = (self.host.tenant(process.into(), server), None);
        let is_there =
            |tenant: &Tenant| self.host.status_of(&tenant.process).is_some_and(|status| is_supervised(&status));
        self.edit(|table| {
            table.tenants.retain(|tenant| tenant.process != process && is_there(tenant));
            table.change = under_way(Some(claim.clone()));
            hold = table.spec.limits.as_ref().map(|_| table.spec.hold);
        })?;
        hold.map_or(Ok(()), |hold| self.wait_for_room(&claim, hold))?;
        if server.is_on_demand() {
            return Ok(());
        }
        self.edit(|table| {
            table.tenants.push(claim);
            table.change = under_way(None);
        })
    }

    /// With no gateway to load anything, there is only what is loaded already.
    fn wait_for_room(&self, claim: &Tenant, hold: Duration) -> Result<()> {
        let (began, mut has_told) = (Instant::now(), false);
        loop {
            let relays = gateway::relays(self.host);
            let is_undisputed =
                relays.is_empty() && self.host.loaded_on_demand().iter().all(|name| *name == claim.process);
            if is_undisputed || relays.iter().any(|relay| relay.granted.as_ref() == Some(claim)) {
                return Ok(());
            } else if began.elapsed() > QUIET_FOR && !std::mem::replace(&mut has_told, true) {
                (self.events)(Progress::Waiting(format!("other servers to make room for {}", claim.process)));
            }
            ensure!(
                began.elapsed() < hold + ANSWER_TIMEOUT,
                "{}: the servers that are loaded made no room for it within the gateway's `hold`",
                claim.process
            );
            sleep(POLL);
        }
    }

    pub fn release(&self) -> Result<()> {
        self.edit(|table| table.change = under_way(None))
    }

    pub fn has_waiters(&self, process: &str) -> bool {
        gateway::relays(self.host)
            .iter()
            .any(|relay| relay.wishes.get(process).is_some_and(|[_, waiters]| *waiters > 0))
    }

    /// It must be claimed.
    pub fn load(&self, name: &str, process: &str) -> Result<Status, StartFailure> {
        let (mut standing, mut last_event) = (self.host.order(process, Order::Load)?, None);
        while standing.stage == LoadStage::Loading {
            let event = progress_of(name, self.host.status_of(process));
            if last_event.replace(event.clone()).as_ref() != Some(&event) {
                (self.events)(event);
            }
            sleep(POLL);
            standing = self.host.order(process, Order::Tell)?;
        }
        while standing.stage == LoadStage::Unloading {
            sleep(POLL);
            standing = self.host.order(process, Order::Tell)?;
        }
        match self.host.status_of(process) {
            Some(status) if standing.stage == LoadStage::Loaded => Ok(status),
            Some(Status { last_cause: Some(cause), last_lines, .. }) => {
                Err(StartFailure { cause: format!("{name}: {cause}"), log: last_lines })
            }
            _ => Err(anyhow!("{name}: it was unloaded while it loaded").into()),
        }
    }

    /// Its gate must be closed.
    pub fn unload(&self, process: &str) -> Result<()> {
        let mut standing = self.host.order(process, Order::Unload(UnloadReason::Change))?;
        while standing.stage != LoadStage::Unloaded {
            sleep(POLL);
            standing = self.host.order(process, Order::Tell)?;
        }
        Ok(())
    }

    /// Loads again what was loaded before a change, where that takes no other's turn. A failure is only a warning.
    pub fn put_back(&self, loaded: &BTreeSet<String>, generation: &Generation) {
        let host = self.host;
        let on_demand = || generation.servers.iter().filter(|(_, server)| server.is_running && server.is_on_demand());
        let Some(limits) = generation.gateway.as_ref().and_then(|gateway| gateway.limits.as_ref()) else { return };
        for (name, server) in on_demand().filter(|(name, _)| loaded.contains(*name)) {
            let (mut ledger, tenants) = (limits.ledger(), host.tenants_of(generation));
            tenants.iter().for_each(|tenant| ledger.add("", tenant.footprint.demand()));
            on_demand().filter(|(other, _)| host.holds_memory(other)).for_each(|(_, it)| ledger.add("", it.demand()));
            if host.live_status(name).is_none()
                || host.holds_memory(name)
                || !ledger.shortfalls_with(&server.demand()).is_empty()
            {
                continue;
            }
            let process = host.renames.process_of(name);
            let claimed = self.edit(|table| table.tenants = tenants).and_then(|()| self.claim(&process, server));
            if let Err(failure) = claimed.map_err(Into::into).and_then(|()| self.load(name, &process)) {
                (self.events)(Progress::Warning {
                    server: name.clone(),
                    text: format!("it is not loaded again: {}", failure.cause),
                });
            }
        }
    }
}
