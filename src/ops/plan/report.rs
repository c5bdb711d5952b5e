//! A proposal as flat lists, for programs.

use serde::Serialize;

use crate::check::lint::Finding;
use crate::deploy::plan::{Action, GatewayChange, HostPlan, PendingDownload};
use crate::deploy::{Obstacle, ServerSpec};
use crate::ops::proposal::Proposal;

#[derive(Default, Serialize)]
pub struct ProposalSummary {
    changes: Vec<OnHost<PlannedChange>>,
    downloads: Vec<OnHost<PlannedDownload>>,
    /// Those that a host lacks, and gets first.
    builds: Vec<OnHost<Remark>>,
    refused: bool,
    unreachable: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    differences_from_plan: Vec<String>,
    findings: Vec<Finding>,
    obstacles: Vec<OnHost<PlanObstacle>>,
    warnings: Vec<OnHost<Remark>>,
    no_way_back: Vec<OnHost<Remark>>,
    mends: Vec<OnHost<Remark>>,
    gateways: Vec<OnHost<GatewayChange>>,
    /// Changes to where hosts post their events.
    notify: Vec<OnHost<Remark>>,
    /// The controller's files that are copied.
    secrets: Vec<OnHost<Remark>>,
    reinstates: Vec<OnHost<Remark>>,
}

#[derive(Serialize)]
struct OnHost<T> {
    host: String,
    #[serde(flatten)]
    item: T,
}

#[derive(Serialize)]
struct PlannedChange {
    name: String,
    action: Action,
    reasons: Vec<String>,
    before: PlannedMemory,
    after: PlannedMemory,
    /// The build that it will run.
    build: Option<String>,
}

/// What a server is given of its host. It is nothing for one that does not run.
#[derive(Clone, Copy, Default, Serialize)]
pub struct PlannedMemory {
    pub vram_mib: u64,
    pub ram_mib: u64,
}

impl PlannedMemory {
    pub fn of(server: Option<&ServerSpec>) -> PlannedMemory {
        server.map_or_else(PlannedMemory::default, |server| PlannedMemory {
            vram_mib: server.vram_mib(),
            ram_mib: server.ram_mib,
        })
    }
}

#[derive(Serialize)]
struct PlannedDownload {
    source: String,
    path: String,
    sha256: String,
    bytes: u64,
    bytes_left: u64,
}

#[derive(Serialize)]
struct PlanObstacle {
    name: Option<String>,
    message: String,
    help: String,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Remark {
    Message(String),
    File(String),
    Unit(String),
    Build(String),
    Action(Action),
}

impl ProposalSummary {
    pub fn of(proposal: &Proposal) -> ProposalSummary {
        let mut summary = ProposalSummary {
            refused: proposal.is_refused(),
            unreachable: proposal.unreachable,
            differences_from_plan: proposal.unreviewed.clone(),
            findings: proposal.lint.findings.clone(),
            ..ProposalSummary::default()
        };
        proposal.hosts.iter().for_each(|host| summary.add(host));
        summary
    }

    fn add(&mut self, planned: &HostPlan) {
        fn on<T>(planned: &HostPlan, item: T) -> OnHost<T> {
            OnHost { host: planned.host.clone(), item }
        }
        let plan = &planned.plan;
        for change in plan.changes.iter().cloned() {
            let [before, after] = planned.before_and_after(&change.name).map(PlannedMemory::of);
            let (name, action, reasons) = (change.name, change.action, change.reasons);
            let build = plan.servers.get(&name).and_then(ServerSpec::build_label);
            self.changes.push(on(planned, PlannedChange { name, action, reasons, before, after, build }));
        }
        for PendingDownload { download, left } in plan.downloads.iter().cloned() {
            let (path, file) = (download.path, download.file);
            let item =
                PlannedDownload { source: file.source, path, sha256: file.sha256, bytes: file.bytes, bytes_left: left };
            self.downloads.push(on(planned, item));
        }
        for Obstacle { server, message, help } in plan.obstacles.iter().cloned() {
            self.obstacles.push(on(planned, PlanObstacle { name: server, message, help }));
        }
        self.warnings.extend(plan.warnings.iter().map(|text| on(planned, Remark::Message(text.clone()))));
        self.builds.extend(plan.builds.iter().map(|build| on(planned, Remark::Build(build.label.clone()))));
        self.gateways.extend(plan.gateway_change.clone().map(|change| on(planned, change)));
        self.notify.extend(plan.notify_change.map(|action| on(planned, Remark::Action(action))));
        self.secrets.extend(plan.secrets.values().map(|secret| on(planned, Remark::File(secret.source.clone()))));
        self.mends.extend(plan.mends.iter().map(|text| on(planned, Remark::Message(text.clone()))));
        self.reinstates.extend(plan.reinstates.iter().map(|unit| on(planned, Remark::Unit(unit.clone()))));
        self.no_way_back.extend(plan.no_way_back.iter().map(|path| on(planned, Remark::File(path.clone()))));
    }
}
