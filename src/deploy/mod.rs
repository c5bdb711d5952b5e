//! What crosses to a host, or is stored there.
//!
//! `Launch`, `Generation`, `State`, `Pins` and `Status` are stored formats: a later release must read what this
//! one wrote. Add fields with defaults, and raise `STATE_FORMAT` when an older release could misread the result.

mod build;
pub mod container;
mod discovery;
mod download;
pub mod frame;
mod gateway;
mod generation;
mod launch;
mod layout;
mod message;
mod need;
mod observed;
pub mod plan;
mod probe;
mod query;
mod record;
pub mod rollback;
mod secret;
mod status;
mod transaction;
mod trial;
mod turns;

pub use build::{
    BuildQuery, BuildSpec, EntryKind, KeptCopy, PruneQuery, UnusedEntry, build_entry, entries_of, work_entry,
};
pub use discovery::{Discovery, FoundRuntime};
pub use download::{Download, FetchQuery, MissingFiles, Token, Transfer};
pub use gateway::{
    Gate, GateState, GatewaySpec, GatewayTable, KeySource, LiveGateway, PeerSpec, PublicPort, RelayReport, Route,
    TlsFiles,
};
pub use generation::{
    Expect, Generation, Heir, Input, InputKind, Retired, Run, ServerSpec, Share, Stamp, Stamps, State, changed_paths,
};
pub use launch::{Launch, Pins, ServerPins};
pub use layout::{Layout, second_name, unit_name};
pub use message::{DiscoveryQuery, Greeting, InventoryQuery, LogLine, LogQuery, Message, Request, RuntimeQuery};
pub use need::Need;
pub use observed::{CardUse, CardUser, Checkup, History, LiveServer, Observed, Obstacle, RunningServer};
pub use probe::{ProbeQuery, Probed};
pub use query::{plain_variables, query_for, runtime_query};
pub use record::{
    Endings, EventKind, FleetEvent, HostEvent, HostRecord, NotifySpec, RecordQuery, ServerSample, Throttle, WorkDone,
};
pub use secret::{Groundwork, LocalSecret};
pub use status::{KeptCache, ProcessId, ServerState, Status};
pub use transaction::{Change, Outcome, Progress, Step, Transaction};
pub use trial::{Load, Measured, Prompt, Sample, Sweep, Trial, trial_id};
pub use turns::{
    CardReading, ChangeUnderWay, Footprint, LoadStage, OnDemand, Order, Standing, Tenant, TurnRules, UnloadReason,
};

pub use crate::llama::http::ServiceKind;

/// The version of the messages between controller and agent.
pub const PROTOCOL: u32 = 1;
/// The version of what is stored on a host.
pub const STATE_FORMAT: u32 = 2;
/// It is written wherever it is enough: on a host that has no gateway, and only `bin` runtimes.
pub const FIRST_STATE_FORMAT: u32 = 1;
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The supervisor's exit status once it has given up, which tells systemd not to start it again.
pub const EXIT_GAVE_UP: u8 = 78;

/// The largest file that a key or another secret is read from.
pub const MAX_SECRET_BYTES: u64 = 1 << 20;

/// Names a binary by its version and content, so that it is uploaded once.
pub fn binary_id(bytes: &[u8]) -> String {
    format!("{VERSION}+{}", short_hash(bytes))
}

/// Sixteen hexadecimal digits, which name a thing by its content.
pub fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    hex::encode(&sha2::Sha256::digest(bytes)[..8])
}

/// Whether a host that has the binary `installed` should get `ours`. A newer version is never replaced.
pub fn should_replace(installed: &str, ours: &str) -> bool {
    let version =
        |id: &str| id.split(['.', '+', '-']).take(3).map(|part| part.parse().unwrap_or(0)).collect::<Vec<u64>>();
    installed != ours && version(installed) <= version(ours)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_is_never_downgraded() {
        assert!(should_replace("", "0.1.0+aa") && should_replace("0.9.0+aa", "0.10.0+bb"));
        assert!(should_replace("0.1.0+aa", "0.1.0+bb"));
        assert!(!should_replace("0.1.0+aa", "0.1.0+aa") && !should_replace("0.10.0+aa", "0.9.0+bb"));
    }
}
