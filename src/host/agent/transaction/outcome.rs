//! A change's events in the host's record.

use std::collections::BTreeSet;

use super::Work;
use crate::deploy::{Change, EventKind, Run};
use crate::host::agent::records::Pending;
use crate::host::agent::start::StartFailure;
use crate::host::agent::this_host::ThisHost;
use crate::host::spool;

impl Work<'_> {
    pub(super) fn record_outcome(&self, result: &Result<(), StartFailure>) {
        let run = &self.transaction.run;
        let event = match (&self.transaction.change, result) {
            (Change::Teardown | Change::Try(_), _) | (Change::Operate, Err(_)) => return,
            (Change::Operate, _) if self.transaction.steps.is_empty() => return,
            (_, Err(StartFailure { cause, log })) => {
                spool::event("", EventKind::Undone, &format!("{cause}, in {run}"), log)
            }
            (Change::Revert { .. }, _) => {
                spool::event("", EventKind::Undone, &format!("another host failed {run}"), &[])
            }
            _ => spool::event("", EventKind::Applied, &by_whom(run), &[]),
        };
        self.host.record_for_each(&touched(&self.pending), &event);
    }
}

impl ThisHost {
    pub(in crate::host::agent) fn record_cut_short(&self, pending: &Pending) {
        let event = spool::event("", EventKind::Undone, &format!("{} was cut short", pending.run), &[]);
        self.record_for_each(&touched(pending), &event);
    }
}

fn touched(pending: &Pending) -> BTreeSet<&str> {
    pending.installed.iter().chain(pending.cycled.keys()).map(String::as_str).collect()
}

fn by_whom(run: &Run) -> String {
    format!("{run}{}", run.commit.as_ref().map(|commit| format!(", at commit {commit:.8}")).unwrap_or_default())
}
