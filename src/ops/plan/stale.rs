//! Keeps a checkout that is behind from undoing what others have deployed.

use std::collections::BTreeMap;

use crate::config::Fleet;
use crate::deploy::plan::HostPlan;
use crate::deploy::{Obstacle, Run};
use crate::ops::git::{self, Ancestry};

/// Gives each host that would change, and may run work that the checkout lacks, an obstacle or a warning.
pub fn review(fleet: &Fleet, plans: &mut [HostPlan], allows_stale: bool) {
    let (mut known, own_user) = (BTreeMap::new(), git::user());
    for host in plans.iter_mut().filter(|host| !host.plan.is_empty()) {
        let Some(run @ Run { commit: Some(commit), .. }) = host.observed.generation.as_ref().map(|it| &it.run) else {
            continue;
        };
        let ancestry = *known.entry(commit.clone()).or_insert_with(|| git::ancestry(&fleet.folder, commit));
        let Some((lack, cure)) = lack(run, ancestry, &own_user) else { continue };
        let message = format!("{} deployed the commit {commit:.12}{lack}; this may undo that work", run.user);
        if fleet.policy.require_ancestor && !allows_stale {
            let help = format!("{cure}; `--allow-stale` overrules `policy.require_ancestor`");
            host.plan.obstacles.push(Obstacle::new(None, message, help));
        } else if ancestry != Ancestry::OutsideGit {
            host.plan.warnings.push(message);
        }
    }
}

/// The rest of a sentence about the deployed commit, and the cure.
fn lack(deployed: &Run, ancestry: Ancestry, own_user: &str) -> Option<(&'static str, &'static str)> {
    match ancestry {
        Ancestry::Lacking => Some((", which is not an ancestor of yours", "run `git pull`, or merge that commit")),
        Ancestry::Shallow => Some((", which this shallow clone lacks", "run `git fetch --unshallow`, and `git pull`")),
        Ancestry::OutsideGit => Some((", and git finds no checkout here", "apply from a clone of the repository")),
        // Edits cannot be looked for. Those of someone else are surely missing until the fleet has a later commit.
        Ancestry::Level if deployed.is_dirty && deployed.user != own_user => {
            Some((" with edits that are not committed", "have them committed, and run `git pull`"))
        }
        Ancestry::Level | Ancestry::Ahead => None,
    }
}
