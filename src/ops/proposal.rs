//! What `plan` shows and `apply` carries out. It is a plain value, with no link to any host.

use std::collections::{BTreeMap, BTreeSet};

use super::moves::Move;
use crate::check::lint;
use crate::deploy::ProbeQuery;
use crate::deploy::plan::HostPlan;

#[derive(Default)]
pub struct Proposal {
    /// With an error in it, there are no plans.
    pub lint: lint::Report,
    pub hosts: Vec<HostPlan>,
    pub moves: Vec<Move>,
    /// The servers whose builds are to be asked for their buffers, if they are started.
    pub probes: BTreeMap<String, ProbeQuery>,
    /// The hosts that are as the lock has them.
    pub as_locked: BTreeSet<String>,
    pub unreachable: usize,
    /// How it differs from the saved plan that it was meant to be, as sentences.
    pub unreviewed: Vec<String>,
}

impl Proposal {
    pub fn is_refused(&self) -> bool {
        self.lint.has_errors()
            || !self.unreviewed.is_empty()
            || self.hosts.iter().any(|host| !host.plan.obstacles.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.iter().all(|host| host.plan.is_empty())
    }
}
