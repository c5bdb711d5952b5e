//! What a plan must be refused for, and what its reader should know.

use std::collections::BTreeSet;

use super::order::{at_its_fullest, occupied};
use super::replaced;
use super::types::{Action, Plan, Wanted};
use crate::base::units::{MIB, show_mib};
use crate::config::Manager;
use crate::deploy::{Observed, Obstacle, ServerSpec, ServerState, Step};
use crate::estimate::{Card, Ledger};

/// Cards of one model differ by a little in what they report.
const SIZE_TOLERANCE_PERCENT: u64 = 3;

pub fn review(plan: &mut Plan, observed: &Observed, wanted: &Wanted) {
    // A server that is left alone is not held to what a start would need.
    for obstacle in &observed.obstacles {
        match &obstacle.server {
            Some(name) if !plan.changes_server(name) => {
                plan.warnings.push(format!("{name} could not be restarted: {}", obstacle.message))
            }
            _ => plan.obstacles.push(obstacle.clone()),
        }
    }
    if let Some(deployed) = observed.manager.filter(|&deployed| deployed != wanted.site.manager) {
        let message = format!("its servers were deployed with `systemd: {}`", deployed.name());
        plan.obstacles.push(Obstacle::new(None, message, "run `fleet down` for this host first"));
    }
    check_neighbours(plan, observed, wanted);
    check_cards(plan, observed, wanted);
    plan.no_way_back = lost_files(plan, observed);
    plan.warnings.extend(left_retired(plan, observed));
    plan.warnings.extend(moved_addresses(plan, observed));
    plan.warnings.extend(host_warnings(plan, observed, wanted));
}

fn will_run<'a>(plan: &'a Plan, observed: &Observed) -> Vec<(&'a String, &'a ServerSpec)> {
    plan.servers.iter().filter(|(name, server)| server.is_running && !observed.held.contains(*name)).collect()
}

fn started(plan: &Plan) -> impl Iterator<Item = (&String, &ServerSpec)> {
    plan.changes.iter().filter(|change| change.starts).map(|change| (&change.name, &plan.servers[&change.name]))
}

/// Lint has checked the profiles against each other, but not against servers that are carried over.
fn check_neighbours(plan: &mut Plan, observed: &Observed, wanted: &Wanted) {
    const HELP: &str = "apply those servers too, or the whole host";
    let running = will_run(plan, observed);
    let (mut obstacles, mut warnings) = (Vec::new(), Vec::new());
    for (name, server) in started(plan) {
        let others = || running.iter().filter(|(other, _)| *other != name);
        if let Some((other, _)) = others().find(|(_, other)| server.shares_a_port_with(other)) {
            obstacles.push(Obstacle::new(
                Some(name),
                format!("port {} is taken by {other}, as it is deployed", server.port),
                HELP,
            ));
        } else if wanted.prunes || wanted.overrules_fit {
            continue;
        } else if wanted.room.gpus.is_empty() && !server.launch.gpus.is_empty() {
            // A restart or a rollback must work while the lock is missing or broken.
            warnings.push(format!("its cards are not in the lock, so {name}'s fit was not checked; run `fleet lock`"));
        } else if let Some(shortfall) =
            neighbours(server, others().map(|(_, other)| *other), wanted).shortfalls_with(&server.demand()).first()
        {
            let message = format!("it does not fit beside the other servers as they are deployed: {shortfall}");
            obstacles.push(Obstacle::new(Some(name), message, format!("see `fleet fit {name}`; {HELP}")));
        }
    }
    plan.obstacles.extend(obstacles);
    plan.warnings.extend(warnings);
}

/// A running server must leave room for each that is on demand.
fn neighbours<'a>(
    server: &ServerSpec,
    others: impl Iterator<Item = &'a ServerSpec> + Clone,
    wanted: &Wanted,
) -> Ledger {
    if server.is_on_demand() { occupied(&wanted.room, others) } else { at_its_fullest(&wanted.room, others) }
}

fn check_cards(plan: &mut Plan, observed: &Observed, wanted: &Wanted) {
    let used: BTreeSet<usize> = started(plan).flat_map(|(_, server)| server.launch.gpus.iter().copied()).collect();
    let had_cards = observed.generation.as_ref().is_some_and(|deployed| !deployed.pins.cards.is_empty());
    if !used.is_empty() && observed.cards.is_empty() && !had_cards {
        return plan.warnings.push(
            "no driver reports its cards, so they were not checked; a server that lacks its card will fail".into(),
        );
    }
    for index in used {
        let Some(card) = observed.cards.get(&index) else {
            plan.obstacles.push(Obstacle::new(
                None,
                format!("card {index} is missing, or its driver does not answer"),
                "run `fleet doctor`",
            ));
            continue;
        };
        let Some(declared) = wanted.room.gpus.get(index).map(|account| &account.capacity) else { continue };
        // When one driver is down, another's cards take its numbers.
        let real = Card::detected(&card.name, card.total_mib.saturating_mul(MIB), None);
        let is_of_other_maker = declared.card.maker.zip(real.maker).is_some_and(|(declared, real)| declared != real);
        if is_of_other_maker || (real.is_integrated && !declared.card.is_integrated && declared.card.maker.is_some()) {
            let message = format!("card {index} should be a {}, and is a {}", declared.card.name, real.name);
            plan.obstacles.push(Obstacle::new(None, message, "run `fleet doctor`, or correct the host's `gpus`"));
            continue;
        }
        let declared_mib = declared.card.total / MIB;
        if card.total_mib * 100 < declared_mib * (100 - SIZE_TOLERANCE_PERCENT) {
            let (declared, real) = (show_mib(declared_mib), show_mib(card.total_mib));
            let message = format!("card {index} is declared with {declared}, and is a {} with {real}", card.name);
            plan.obstacles.push(Obstacle::new(None, message, "correct the host's `gpus`"));
        }
        let Some(others_mib) = card.others_mib else { continue };
        // A card declared smaller than it is has the difference to spare.
        let other_use = others_mib.saturating_sub(card.total_mib.saturating_sub(declared_mib)).saturating_mul(MIB);
        if other_use <= declared.other_use {
            continue;
        }
        let mut account = at_its_fullest(&wanted.room, will_run(plan, observed).into_iter().map(|(_, server)| server))
            .gpus
            .swap_remove(index);
        account.capacity.other_use = other_use;
        let (held, allowed) = (show_mib(others_mib), show_mib(declared.other_use / MIB));
        let message = format!("other programs hold {held} of card {index}, where `other_use` allows {allowed}");
        if account.free() < 0 && !wanted.overrules_fit {
            let help = "stop those programs, or raise `other_use`";
            plan.obstacles.push(Obstacle::new(None, message + ", so the servers would not fit", help));
        } else if !account.fits() {
            plan.warnings.push(message + ", which eats into the headroom");
        }
    }
}

/// With nothing to start, nothing can fail. A changed secret is no loss: the old server runs with the new one.
fn lost_files(plan: &Plan, observed: &Observed) -> Vec<String> {
    let stopped = plan.steps.iter().filter_map(|step| {
        let (Step::Stop(name) | Step::Remove(name) | Step::Start(name) | Step::StartBeside(name)) = step else {
            return None;
        };
        Some(name)
    });
    let running = stopped.filter(|name| observed.is_up(name) && started(plan).next().is_some());
    let lost = running.filter_map(|name| observed.deployed(name).zip(observed.servers.get(name)));
    let paths: BTreeSet<&String> =
        lost.flat_map(|(server, live)| live.changed_files.iter().filter(|path| !server.is_secret(path))).collect();
    paths.into_iter().cloned().collect()
}

/// Deleting a profile is not asking for what it replaced.
fn left_retired(plan: &Plan, observed: &Observed) -> Vec<String> {
    let removals = plan.changes.iter().filter(|change| change.action == Action::Remove);
    let removed: Vec<String> = removals.map(|change| change.name.clone()).collect();
    let mut units = if removed.is_empty() { Vec::new() } else { replaced::after_removal(observed, &removed) };
    units.retain(|unit| !plan.reinstates.contains(unit));
    units.iter().map(|unit| format!("{unit}, which was replaced, stays stopped and disabled")).collect()
}

fn moved_addresses(plan: &Plan, observed: &Observed) -> Vec<String> {
    let running = will_run(plan, observed);
    let mut warnings = Vec::new();
    for change in plan.changes.iter().filter(|change| observed.is_up(&change.name)) {
        let (name, Some(old)) = (&change.name, observed.deployed(&change.name)) else { continue };
        let heir = running.iter().find(|(other, server)| {
            *other != name && old.shares_a_port_with(server) && server.expect.alias != old.expect.alias
        });
        warnings.extend(heir.map(|(other, _)| format!("clients of {name} on port {} will reach {other}", old.port)));
        let Some(new) = plan.servers.get(name).filter(|_| change.action != Action::Stop) else { continue };
        if new.url != old.url || new.port != old.port {
            let place = |server: &ServerSpec| match server.port {
                0 => server.url.clone(),
                port => format!("{} (port {port})", server.url),
            };
            warnings.push(format!("clients of {name} must move from {} to {}", place(old), place(new)));
        }
        if new.expect.alias != old.expect.alias {
            warnings.push(format!(
                "clients that ask {name} for the model `{}` must ask for `{}`",
                old.expect.alias, new.expect.alias
            ));
        }
    }
    warnings
}

fn host_warnings(plan: &Plan, observed: &Observed, wanted: &Wanted) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, live) in observed.servers.iter().filter(|(name, _)| wanted.servers.contains_key(*name)) {
        warnings.extend(live.drop_ins.iter().map(|path| {
            format!("the drop-in {path} changes the unit of {name}; move it into `service.unit`, and delete it")
        }));
        if matches!(live.state, ServerState::Loading | ServerState::Unhealthy) && !plan.changes_server(name) {
            warnings.push(format!("{name} is {}; `fleet status` says more", live.state.name()));
        }
    }
    if let Some(account) = observed.not_lingering.as_ref().filter(|_| !plan.servers.is_empty()) {
        warnings.push(format!(
            "lingering is off for {account}, so the servers end at logout and do not start at boot; run `sudo loginctl enable-linger {account}` there"
        ));
    }
    if wanted.site.manager == Manager::None && observed.generation.is_none() && !plan.servers.is_empty() {
        warnings.push(
            "with `systemd: none`, nothing starts the servers after a reboot; `fleet run --deployed` does".into(),
        );
    }
    warnings
}
