//! One report of the hosts' answers.

use serde::Serialize;

use super::explain::Explanation;
use crate::base::machine::rfc3339;
use crate::base::units::MIB;
use crate::config::Profile;
use crate::config::facts::gpus_of;
use crate::deploy::{
    KeptCache, LiveGateway, LiveServer, Observed, RunningServer, ServerSpec, ServerState, second_name,
};
use crate::llama::{Key, argv};
use crate::ops::answer::Answer;
use crate::ops::hosts::Hosts;
use crate::ops::link::Target;
use crate::ops::selection::Selection;

#[derive(Default, Serialize)]
pub struct StatusReport {
    #[serde(skip)]
    pub fleet: String,
    pub instances: Vec<ServerStatus>,
    pub gpus: Vec<CardStatus>,
    pub hosts: Vec<HostStatus>,
    pub gateways: Vec<GatewayStatus>,
    /// The llama-servers that no fleet started.
    pub unmanaged: Vec<UnmanagedServer>,
}

#[derive(Serialize)]
pub struct UnmanagedServer {
    pub host: String,
    pub pid: u32,
    pub unit: Option<String>,
    pub model: Option<String>,
    pub port: Option<u16>,
    /// What to do about it, as the end of a sentence.
    pub note: String,
}

impl UnmanagedServer {
    pub(super) fn new(hosts: &Hosts, target: &Target, running: RunningServer) -> UnmanagedServer {
        let settings = argv::settings(&argv::parse(argv::split_program(&running.argv).1, None));
        let model = settings.text(Key::Model).or(settings.text(Key::HfRepo)).map(str::to_owned);
        let port = settings.int(Key::Port).map(|port| port as u16).or(running.default_port);
        // A process does not say what its container is called.
        let replaces_it = |profile: &&Profile| match (&profile.replaces, running.is_in_container) {
            (None, _) => false,
            (Some(_), true) => port.is_some() && profile.settings.int(Key::Port) == port.map(i64::from),
            (Some(unit), false) => running.unit.as_ref() == Some(unit),
        };
        let note = match hosts.profiles_on(target).find(replaces_it) {
            Some(profile) => format!("until `fleet apply` replaces it with {}", profile.name),
            None if running.is_in_container => {
                "with no profile; `fleet import` writes one from its Compose file or `docker run` line".into()
            }
            None => format!("with no profile; `fleet import --running --host {}` writes one", target.name),
        };
        UnmanagedServer { host: target.name.clone(), pid: running.pid, unit: running.unit, model, port, note }
    }
}

#[derive(Serialize)]
pub struct GatewayStatus {
    pub host: String,
    /// Its one address for every model.
    pub url: Option<String>,
    /// `unhealthy` if it lacks a port, a key file or a certificate.
    pub state: ServerState,
    /// Of the relay.
    pub pid: Option<u32>,
    /// All that it has accepted and not finished, and the part of those that waits for a server.
    pub requests: usize,
    pub waiting: usize,
    /// The other hosts whose models it serves now.
    pub peers: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct ServerStatus {
    /// Empty for a host that did not answer and has no readable profile.
    pub name: String,
    pub host: String,
    pub state: ServerState,
    pub url: Option<String>,
    /// Unknown for a server that release 0.1 deployed.
    pub build: Option<String>,
    pub pid: Option<u32>,
    pub restarts: u32,
    pub uptime_seconds: Option<u64>,
    pub last_cause: Option<String>,
    pub last_cause_time: Option<String>,
    /// Why it is in this state, where the state alone does not say.
    pub note: Option<String>,
    pub waiting_for: Option<String>,
    pub held: bool,
    pub on_demand: bool,
    pub kept_cache: Option<KeptCache>,
    pub slots: Option<u64>,
    pub busy_slots: Option<usize>,
    /// Requests that have no slot yet.
    pub queued: Option<usize>,
    pub ctx_per_slot: Option<u64>,
    /// What its slots hold.
    pub context_tokens: Option<u64>,
    /// Both in the latest request.
    pub tokens_per_second: Option<f64>,
    pub prefill_per_second: Option<f64>,
    /// False for one that is deployed, and whose profile is gone or has another host now.
    pub has_profile: bool,
    pub drift: Vec<String>,
    pub devices: Vec<CardMemory>,
    pub ram: MemoryUse,
    /// Only for a server that was named.
    #[serde(flatten)]
    pub explanation: Option<Explanation>,
}

#[derive(Serialize)]
pub struct CardMemory {
    pub gpu: usize,
    #[serde(flatten)]
    pub memory: MemoryUse,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct MemoryUse {
    pub measured_mib: Option<u64>,
    pub estimated_mib: Option<u64>,
}

#[derive(Serialize)]
pub struct CardStatus {
    pub host: String,
    pub gpu: usize,
    pub name: String,
    pub total_mib: u64,
    /// By all programs; unknown without a driver to ask.
    pub used_mib: Option<u64>,
}

#[derive(Serialize)]
pub struct HostStatus {
    pub host: String,
    pub reachable: bool,
    pub generation: Option<u64>,
    pub notes: Vec<String>,
}

impl StatusReport {
    pub fn answer(&self) -> Answer {
        let is_as_meant = |row: &ServerStatus| {
            row.state.is_serving() || matches!(row.state, ServerState::Stopped | ServerState::Unloaded)
        };
        if self.hosts.iter().all(|host| host.reachable) {
            (self.instances.iter().all(is_as_meant) && self.gateways.iter().all(|it| it.state.is_serving())).into()
        } else {
            Answer::CouldNotRun
        }
    }

    pub(super) fn add_unreachable(&mut self, hosts: &Hosts, selection: &Selection, target: &Target, cause: String) {
        let mut names: Vec<&str> = declared(hosts, selection, target).map(|profile| profile.name.as_str()).collect();
        let is_declared = |name: &String| hosts.fleet.profiles.iter().any(|profile| profile.name == *name);
        if names.is_empty() && !selection.names.is_empty() && selection.names.iter().all(is_declared) {
            return;
        } else if names.is_empty() {
            names.push("");
        }
        self.instances.extend(names.iter().map(|name| ServerStatus::bare(name, target, ServerState::Unreachable)));
        self.hosts.push(HostStatus {
            host: target.name.clone(),
            reachable: false,
            generation: None,
            notes: vec![cause],
        });
    }

    pub(super) fn add_host(&mut self, hosts: &Hosts, selection: &Selection, target: &Target, observed: &Observed) {
        let mut servers = Vec::new();
        for (name, live) in observed.servers.iter().filter(|(name, _)| selection.has_name(name)) {
            let has_profile =
                hosts.profiles_on(target).any(|profile| profile.name == *name) || hosts.fleet.unresolved.contains(name);
            let status = observed.deployed(name).map(|server| ServerStatus::new(name, target, server, live, observed));
            servers.extend(status.map(|status| ServerStatus { has_profile, ..status }));
        }
        for profile in declared(hosts, selection, target).filter(|profile| observed.deployed(&profile.name).is_none()) {
            let state = if profile.is_stopped() { ServerState::Stopped } else { ServerState::Missing };
            let note = Some("it is not deployed; run `fleet apply`".into());
            servers.push(ServerStatus { note, ..ServerStatus::bare(&profile.name, target, state) });
        }
        servers.sort_by(|a, b| a.name.cmp(&b.name));
        self.instances.extend(servers);
        self.gateways.extend(observed.gateway.as_ref().map(|live| GatewayStatus::new(target, live, observed)));
        self.gpus.extend(cards(hosts, target, observed));
        let generation = observed.generation.as_ref().map(|generation| generation.number);
        self.hosts.push(HostStatus {
            host: target.name.clone(),
            reachable: true,
            generation,
            notes: host_notes(observed),
        });
    }
}

fn declared<'a>(hosts: &'a Hosts, selection: &'a Selection, target: &'a Target) -> impl Iterator<Item = &'a Profile> {
    hosts.profiles_on(target).filter(|profile| selection.has_name(&profile.name))
}

/// As the driver reports them or, without one, as the host declares them.
fn cards(hosts: &Hosts, target: &Target, observed: &Observed) -> Vec<CardStatus> {
    let card = |gpu, name: &str, total_mib, used_mib| CardStatus {
        host: target.name.clone(),
        gpu,
        name: name.into(),
        total_mib,
        used_mib,
    };
    if !observed.cards.is_empty() {
        return observed
            .cards
            .iter()
            .map(|(&gpu, live)| card(gpu, &live.name, live.total_mib, live.used_mib))
            .collect();
    }
    let declared = hosts.fleet.host(&target.name).and_then(|host| gpus_of(host, &Default::default()).ok());
    let declared = declared.iter().flatten().enumerate();
    declared.map(|(index, gpu)| card(index, &gpu.card.name, gpu.card.total / MIB, None)).collect()
}

fn host_notes(observed: &Observed) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(run) = observed.busy_with.as_ref().filter(|_| !observed.is_booting()) {
        notes.push(format!("it is being changed by {run}"));
    }
    if let Some(run) = &observed.interrupted {
        notes.push(format!("{run} was cut short; the next apply or boot undoes it"));
    }
    if let Some(account) = observed.not_lingering.as_ref().filter(|_| observed.generation.is_some()) {
        notes.push(format!(
            "lingering is off, so the servers end at logout; run `sudo loginctl enable-linger {account}`"
        ));
    }
    notes.extend(observed.damage.iter().map(|damage| format!("{damage}; run `fleet apply`")));
    notes.extend(observed.notify_trouble.iter().map(|trouble| format!("a notification has not arrived: {trouble}")));
    if observed.has_boot_drift {
        notes.push("its boot unit was edited or disabled; run `fleet apply`".into());
    }
    notes
}

impl GatewayStatus {
    fn new(target: &Target, live: &LiveGateway, observed: &Observed) -> GatewayStatus {
        let state = match &live.report {
            Some(report) if report.problems.is_empty() => ServerState::Ready,
            Some(_) => ServerState::Unhealthy,
            None => ServerState::Missing,
        };
        let report = live.report.clone().unwrap_or_default();
        GatewayStatus {
            host: target.name.clone(),
            url: observed.deployed_gateway().and_then(|gateway| gateway.url.clone()),
            state,
            pid: live.report.as_ref().map(|report| report.pid),
            requests: report.requests,
            waiting: report.waiting,
            peers: report.peers.into_iter().filter(|(_, trouble)| trouble.is_none()).map(|(host, _)| host).collect(),
            notes: live.troubles(),
        }
    }
}

impl ServerStatus {
    fn bare(name: &str, target: &Target, state: ServerState) -> ServerStatus {
        ServerStatus {
            name: name.into(),
            host: target.name.clone(),
            state,
            has_profile: true,
            ..ServerStatus::default()
        }
    }

    fn new(name: &str, target: &Target, server: &ServerSpec, live: &LiveServer, observed: &Observed) -> ServerStatus {
        let (last, held) = (live.status.as_ref(), observed.held.contains(name));
        let now = last.filter(|_| live.state.is_up());
        let waiting_for = live.unit_waits_for.clone().or(now.and_then(|status| status.waiting_for.clone()));
        let has_load_failed = now.is_some_and(|status| status.has_load_failed);
        let kept_cache = now.and_then(|status| status.kept_cache);
        let ended = live.endings.last.as_ref();
        let last_cause = last.and_then(|status| status.last_cause.as_ref()).or(ended.map(|end| &end.cause));
        let notes = [
            held.then(|| format!("it is held down until `fleet start {name}`")),
            waiting_for.as_ref().map(|what| format!("it is waiting for {what}")),
            now.and_then(|status| status.load_progress).map(|share| format!("{:.0}% loaded", share * 100.0)),
            now.and_then(|status| status.trouble.clone()),
            has_load_failed.then(|| "a later request will load it again".into()),
            kept_cache.filter(KeptCache::is_in_doubt).map(|kept| kept.in_words()),
            live.runs_as
                .as_ref()
                .filter(|old| *old != name && **old != second_name(name))
                .map(|old| format!("it runs as {old} until its next start")),
        ];
        let device = |(&gpu, share): (&usize, &crate::deploy::Share)| CardMemory {
            gpu,
            memory: MemoryUse { measured_mib: live.used_mib.get(&gpu).copied(), estimated_mib: Some(share.peak_mib) },
        };
        let changed = live.changed_files.iter().chain(&live.rebuilt_files).map(|path| format!("{path} has changed"));
        let drop_ins = live.drop_ins.iter().map(|path| format!("it has the drop-in {path}"));
        ServerStatus {
            url: Some(server.url.clone()),
            build: server.build_label(),
            pid: now.and_then(|status| status.pid),
            // The supervisor's own count does not outlast a boot, and the record is not there on every host.
            restarts: last.map_or(0, |status| status.restarts).max(live.endings.restarts),
            uptime_seconds: now.and_then(|status| status.ready_since).map(|since| observed.time.saturating_sub(since)),
            last_cause_time: ended.filter(|end| Some(&end.cause) == last_cause).map(|end| rfc3339(end.seconds())),
            last_cause: last_cause.cloned(),
            note: notes.into_iter().flatten().next(),
            waiting_for,
            held,
            on_demand: server.is_on_demand(),
            kept_cache,
            slots: Some(server.expect.slots),
            busy_slots: now.and_then(|status| status.busy_slots),
            queued: now.and_then(|status| status.queued),
            ctx_per_slot: server.expect.ctx_per_slot,
            context_tokens: now.and_then(|status| status.context_tokens),
            prefill_per_second: now.and_then(|status| status.prefill_per_second),
            tokens_per_second: now.and_then(|status| status.tokens_per_second),
            drift: live.drift.iter().cloned().chain(changed).chain(drop_ins).collect(),
            devices: server.shares.iter().map(device).collect(),
            ram: MemoryUse { measured_mib: live.resident_mib, estimated_mib: Some(server.ram_mib + server.mapped_mib) },
            ..ServerStatus::bare(name, target, if has_load_failed { ServerState::Failed } else { live.state })
        }
    }
}
