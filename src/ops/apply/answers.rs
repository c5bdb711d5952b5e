//! Keeps in the lock what builds said of their buffers during an apply.

use std::cell::RefCell;

use anyhow::Result;

use crate::config::facts::Lock;
use crate::config::survey::Server;
use crate::deploy::Progress;
use crate::llama::Breakdown;
use crate::ops::event::{Event, EventSink};
use crate::ops::hosts::Hosts;
use crate::ops::proposal::Proposal;

/// Passes every event on.
pub struct HeardProbes<'a> {
    events: &'a dyn EventSink,
    heard: RefCell<Vec<(String, Breakdown)>>,
}

impl EventSink for HeardProbes<'_> {
    fn emit(&self, event: Event) {
        if let Event::Progress { progress: Progress::Probed { server, said }, .. } = &event {
            self.heard.borrow_mut().push((server.clone(), said.clone()));
        }
        self.events.emit(event);
    }

    fn confirm(&self, question: &str) -> Result<bool> {
        self.events.confirm(question)
    }
}

impl HeardProbes<'_> {
    pub fn new(events: &dyn EventSink) -> HeardProbes<'_> {
        HeardProbes { events, heard: RefCell::default() }
    }

    /// After a failure too, when they are what `fit` needs to explain it.
    pub fn keep(&self, hosts: &Hosts, proposal: &Proposal) {
        if let Err(error) = self.write(hosts, proposal) {
            self.events.warning(format!("what the builds said was not kept: {error:#}"));
        }
    }

    fn write(&self, hosts: &Hosts, proposal: &Proposal) -> Result<()> {
        for (name, said) in self.heard.take() {
            let (mut lock, facts) = (Lock::read(&hosts.fleet.folder)?, hosts.locked_facts());
            let profile = hosts.fleet.profiles.iter().find(|profile| profile.name == name);
            // An outdated lock would credit it to another build or model.
            let Some(profile) = profile.filter(|it| proposal.as_locked.contains(&it.host.name)) else { continue };
            let probe = Server::new(profile, &facts).answered_probe(said);
            if let Some((locked, probe)) = lock.hosts.get_mut(&profile.host.name).zip(probe) {
                locked.probes.insert(name.clone(), probe);
                lock.write(&hosts.fleet.folder)?;
                self.events.note(format!("the lock now has what the build said of {name}"));
            }
        }
        Ok(())
    }
}
