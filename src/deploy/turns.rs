//! Servers that take turns: what a gateway is told of them, and what it and their supervisors say to each other.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ProcessId, ServerSpec};
use crate::base::MIB;
use crate::estimate::Demand;

/// More than any card has.
const WHOLE_CARD_MIB: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnRules {
    /// Without one, it stays until its room is needed.
    pub idle_timeout: Option<Duration>,
    /// It comes back by itself when there is room and nobody waits.
    pub is_warm: bool,
}

impl TurnRules {
    pub(super) fn are_usual(&self) -> bool {
        *self == TurnRules::default()
    }
}

/// What a loaded server takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    /// Its budget in MiB, by card index.
    pub cards: BTreeMap<usize, u64>,
    pub ram_mib: u64,
}

impl Footprint {
    /// One that could not be estimated is given its cards whole.
    pub fn of(server: &ServerSpec) -> Footprint {
        let budgets = server.shares.iter().map(|(card, share)| (*card, share.budget_mib));
        let unknown = server.launch.gpus.iter().filter(|_| server.ram_mib == 0).map(|card| (*card, WHOLE_CARD_MIB));
        Footprint { cards: unknown.chain(budgets).collect(), ram_mib: server.ram_mib }
    }

    pub fn demand(&self) -> Demand {
        let budgets = self.cards.iter().map(|(card, mib)| (*card, mib.saturating_mul(MIB)));
        Demand::of_totals(budgets, self.ram_mib.saturating_mul(MIB))
    }
}

/// What a gate has of a server that is loaded on demand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OnDemand {
    pub footprint: Footprint,
    pub rules: TurnRules,
}

/// A process that the gateway must leave room for, and never unloads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tenant {
    pub process: String,
    pub run_dir: PathBuf,
    pub footprint: Footprint,
}

/// It counts for as long as its worker lives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeUnderWay {
    pub worker: ProcessId,
    /// What it is about to start, or is verifying.
    pub claim: Option<Tenant>,
}

/// A line of JSON to a supervisor's socket. But for `Look`, the answer is a line with its `Standing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Keeps the connection for further orders, and has every new standing sent on it. It ends the last such one.
    Steer,
    Tell,
    Load,
    /// Once its slots are idle.
    Unload(UnloadReason),
    /// Answered with a `CardReading` for each card, which a gateway's own unit may hide.
    Look,
    /// Its saved slots, which a verification has overwritten.
    Restore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
pub enum UnloadReason {
    #[default]
    #[display("another server needed its room")]
    Room,
    #[display("it was idle for its `idle_timeout`")]
    Idle,
    #[display("a change had loaded it only to verify it, or needed its room")]
    Change,
}

impl Order {
    /// In a supervisor's runtime folder.
    pub const FOLDER: &str = "orders";
    pub const SOCKET: &str = "socket";

    pub fn as_line(self) -> Vec<u8> {
        format!("{}\n", serde_json::json!(self)).into_bytes()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadStage {
    #[default]
    Unloaded,
    Loading,
    Loaded,
    Unloading,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub stage: LoadStage,
    /// What its last load and its last unload took.
    pub swap_time: Duration,
    /// Why it is unloaded, if its load failed or it crashes too often.
    pub failure: Option<String>,
    /// Of the last order to unload.
    pub unload_reason: UnloadReason,
    /// Of those on this connection, so that a standing from before an order is not taken for its result.
    pub orders_taken: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CardReading {
    pub free_mib: Option<u64>,
    /// Each process's pid and MiB.
    pub processes: Vec<(u32, u64)>,
}
