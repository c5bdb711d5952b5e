//! A host's gateway: what is declared of it, the table that it works from, and what it says of itself.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ChangeUnderWay, Input, InputKind, OnDemand, ProcessId, ServiceKind, Stamp, Tenant};
use crate::base::address::addresses_overlap;
use crate::estimate::Limits;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GatewaySpec {
    /// The one address for every model. Without it, the gateway holds only the profiles' own ports.
    pub address: Option<PublicPort>,
    /// The same, as clients reach it.
    pub url: Option<String>,
    /// The longest that a request waits for its server.
    pub hold: Duration,
    /// How long a stream may be silent before it is sent a comment; zero for never.
    pub keep_alive: Duration,
    pub peers: Vec<PeerSpec>,
    pub unit: Option<String>,
    /// Only where a server is loaded on demand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
}

/// A port that the gateway listens on, and what guards it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicPort {
    pub bind: String,
    pub port: u16,
    /// With none, anyone is admitted.
    pub keys: Vec<KeySource>,
    pub tls: Option<TlsFiles>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeySource {
    /// A key a line.
    File(String),
    /// The value of `LLAMA_API_KEY`, whose keys have commas between them: in a file, or in the profile itself.
    ListFile(String),
    List(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TlsFiles {
    pub certificate: String,
    pub key: String,
}

/// Another host's gateway, whose models this one serves too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeerSpec {
    pub host: String,
    pub address: String,
    pub port: u16,
    pub is_tls: bool,
    /// A file on this host whose first key that gateway takes.
    pub key_file: Option<String>,
}

/// How clients reach a server that listens in private.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub own_port: Option<PublicPort>,
    pub aliases: Vec<String>,
    /// Its `api_prefix`, which clients of the gateway's own address leave out.
    pub prefix: String,
}

impl PublicPort {
    pub fn clashes_with(&self, bind: &str, port: u16) -> bool {
        self.port == port && addresses_overlap(&self.bind, bind)
    }

    /// The files on the host that it needs.
    pub fn inputs(&self) -> Vec<Input> {
        let input = |kind, path: &String| Input { kind, path: path.clone() };
        let mut inputs = Vec::new();
        for source in &self.keys {
            match source {
                KeySource::File(path) => inputs.push(input(InputKind::ApiKeys, path)),
                KeySource::ListFile(path) => inputs.push(input(InputKind::Secret, path)),
                KeySource::List(_) => {}
            }
        }
        inputs.extend(
            self.tls.iter().flat_map(|tls| [&tls.certificate, &tls.key]).map(|path| input(InputKind::Secret, path)),
        );
        inputs
    }
}

impl GatewaySpec {
    pub fn inputs(&self) -> Vec<Input> {
        let of_peers = self.peers.iter().filter_map(|peer| peer.key_file.clone());
        let of_peers = of_peers.map(|path| Input { kind: InputKind::ApiKeys, path });
        self.address.iter().flat_map(PublicPort::inputs).chain(of_peers).collect()
    }
}

/// All that a running gateway acts on. It is a file, so a gateway that is replaced goes on where the last one was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GatewayTable {
    pub spec: GatewaySpec,
    /// What `~` stands for.
    pub home: String,
    /// By server.
    pub gates: BTreeMap<String, Gate>,
    /// The servers that always run, behind it or not.
    pub tenants: Vec<Tenant>,
    pub change: Option<ChangeUnderWay>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub state: GateState,
    pub route: Route,
    pub slots: u64,
    pub ctx_per_slot: Option<u64>,
    pub service: ServiceKind,
    /// The name that its supervisor has, and where that one says how it is.
    pub process: String,
    pub run_dir: PathBuf,
    /// False for a server that has left the gateway, and is still sent the requests that waited for it.
    pub is_private: bool,
    pub on_demand: Option<OnDemand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateState {
    Open,
    /// Requests wait, for as long as the process that closed it lives.
    ClosedBy(ProcessId),
    /// By `fleet stop`. Requests are refused.
    Held,
}

impl Gate {
    /// If it is loaded on demand.
    pub fn as_tenant(&self) -> Option<Tenant> {
        let footprint = self.on_demand.as_ref()?.footprint.clone();
        Some(Tenant { process: self.process.clone(), run_dir: self.run_dir.clone(), footprint })
    }
}

impl GatewayTable {
    /// Takes a port from whatever has it here, since something else is about to.
    pub fn release(&mut self, bind: &str, port: u16) {
        let of_gates = self.gates.values_mut().map(|gate| &mut gate.route.own_port);
        for held in of_gates.chain([&mut self.spec.address]) {
            held.take_if(|held| held.clashes_with(bind, port));
        }
    }
}

/// From one of a gateway's relays. There are several while an older one finishes its requests.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RelayReport {
    pub pid: u32,
    pub binary: Option<Stamp>,
    pub is_retiring: bool,
    /// Requests that a server has, by its process's name.
    pub in_flight: BTreeMap<String, usize>,
    /// All that it has accepted and not finished, and the part of those that waits.
    pub requests: usize,
    pub waiting: usize,
    /// By the process of each on-demand server, the requests that keep it loaded and those that wait for it.
    pub wishes: BTreeMap<String, [usize; 2]>,
    /// The claim of the change under way, once there is room for it.
    pub granted: Option<Tenant>,
    /// Ports that it cannot bind, and files that it cannot use.
    pub problems: Vec<String>,
    /// Each with why it is passed over, if it is.
    pub peers: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LiveGateway {
    /// Of the relay that takes new connections. `None` if there is none.
    pub report: Option<RelayReport>,
    /// Ways in which it is not what was deployed.
    pub drift: Vec<String>,
    pub is_outdated: bool,
}

impl LiveGateway {
    /// All that an operator should know to be wrong with it.
    pub fn troubles(&self) -> Vec<String> {
        let Some(report) = &self.report else { return vec!["it is not running".into()] };
        let peers = report
            .peers
            .iter()
            .filter_map(|(host, trouble)| Some(format!("it passes over {host}: {}", trouble.as_ref()?)));
        report.problems.iter().chain(&self.drift).cloned().chain(peers).collect()
    }
}
