//! What `plan` shows and `apply` carries out. It is a plain value, with no link to any host.

use crate::check::lint;
use crate::deploy::plan::HostPlan;

#[derive(Default)]
pub struct Proposal {
    /// With an error in it, there are no plans.
    pub lint: lint::Report,
    pub hosts: Vec<HostPlan>,
    pub unreachable: usize,
}

impl Proposal {
    pub fn is_refused(&self) -> bool {
        self.lint.has_errors() || self.hosts.iter().any(|host| !host.plan.obstacles.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.iter().all(|host| host.plan.is_empty())
    }
}
