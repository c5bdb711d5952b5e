//! Gets builds, and keeps copies of the operator's own. Neither touches a server.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use nix::sys::stat::{Mode, umask};

use super::send;
use super::start::OnProgress;
use super::this_host::ThisHost;
use crate::base::{MIB, expand_home};
use crate::config::facts::RuntimeFacts;
use crate::deploy::{BuildQuery, Message, Progress, ServerSpec};
use crate::host::probe::runtime::{Program, expand_variables};
use crate::host::probe::{self, stamps};
use crate::host::store::{Store, Supplier};

pub fn obtain(query: &BuildQuery) -> Result<RuntimeFacts> {
    // System units run as other accounts, which must be able to read the files.
    umask(Mode::from_bits_truncate(0o022));
    let host = ThisHost::open(query.site.clone())?;
    // The kernel counts mapped weights as free, and would page them out for a compiler.
    let mapped_mib: u64 = host.servers().filter(|(name, _)| host.holds_memory(name)).map(|(_, it)| it.mapped_mib).sum();
    let watch = |transfer| send(&Message::<()>::Transfer(transfer));
    Supplier::new(query, &host.home, &watch).obtain(probe::available_ram().saturating_sub(mapped_mib * MIB))
}

/// Gives each server that runs a `bin` the copy of it that it was, or is about to be, verified with.
pub fn keep_copies(
    host: &ThisHost,
    servers: &mut BTreeMap<String, ServerSpec>,
    starts: impl Fn(&str) -> bool,
    events: OnProgress,
) {
    let needs_copy =
        |server: &ServerSpec| server.is_running && server.pin().is_none() && stamps::usable(server.kept()).is_none();
    for (name, server) in servers.iter_mut().filter(|(_, server)| needs_copy(server)) {
        let deployed = host.generation.as_ref().and_then(|it| it.servers.get(name).zip(it.stamps.get(name)));
        if let Some((old, then)) = deployed.filter(|(old, _)| !starts(name) && old.launch == server.launch) {
            // Its binary may have been replaced since, by one that nothing has verified.
            let has_changed =
                stamps::of_bin(&server.launch, &host.home).values().any(|now| !then.values().contains(now));
            if has_changed || stamps::usable(old.kept()).is_some() {
                server.build.clone_from(&old.build);
                continue;
            }
        }
        let Some(build) = &mut server.build else { continue };
        let env = expand_variables(&server.launch.env.iter().cloned().collect(), &host.home);
        let program = Program::at(expand_home(server.launch.program(), &host.home).as_ref(), env);
        let warn = |error: &anyhow::Error| {
            let text = format!("no copy of {} was kept, so a rebuild of it cannot be undone: {error:#}", program.path);
            events(Progress::Warning { server: name.clone(), text });
        };
        build.kept = Store::at(&build.store, &host.home).keep_copy(&program, &build.label).inspect_err(warn).ok();
    }
}
