//! Which generation each host returns to. Each history is a host's generations, oldest first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use super::generation::{Generation, Run, changed_paths};
use super::observed::Observed;

/// What a rollback means for one host.
#[derive(Clone, Debug, PartialEq)]
pub enum Return {
    Nowhere,
    To(Box<Generation>),
    /// The host's first generation came later.
    NotYetDeployed,
    /// Its history no longer reaches so far back.
    Forgotten,
}

/// Each run's place by its id, the latest 0. A host's generations give the order of its runs, whatever any clock said.
/// Time decides only between runs that no host has both of.
pub fn recency<'a>(histories: &[&'a [Generation]]) -> BTreeMap<&'a str, usize> {
    let runs = histories.iter().copied().flatten().map(|generation| &generation.run);
    let mut followers: BTreeMap<&str, (usize, &Run)> = runs.map(|run| (run.id.as_str(), (0, run))).collect();
    let mut followed: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for [before, after] in histories.iter().flat_map(|history| history.array_windows()) {
        followers.entry(&before.run.id).and_modify(|(count, _)| *count += 1);
        followed.entry(&after.run.id).or_default().push(&before.run.id);
    }
    let mut places = BTreeMap::new();
    while let Some(&(_, run)) = followers.values().min_by_key(|(count, run)| (*count > 0, Reverse((run.time, &run.id))))
    {
        followers.remove(run.id.as_str());
        places.insert(run.id.as_str(), places.len());
        for earlier in followed.remove(run.id.as_str()).unwrap_or_default() {
            followers.entry(earlier).and_modify(|(count, _)| *count -= 1);
        }
    }
    places
}

/// For each host, its generation from before the latest run. With `names`, only runs that changed one of those
/// servers count.
pub fn before_latest(histories: &[&[Generation]], names: &[String]) -> Result<Vec<Return>> {
    let recency = recency(histories);
    let changes: Vec<_> = histories.iter().map(|history| latest_change(history, names)).collect();
    let ids = changes.iter().flatten().map(|(run, _)| run.id.as_str());
    let latest = ids.min_by_key(|id| recency[id]).context("nothing is deployed")?;
    let mut returns = Vec::new();
    for change in changes {
        returns.push(change.filter(|(run, _)| run.id == latest).map_or(Return::Nowhere, |(_, before)| before));
    }
    let is_earlier =
        |found: &Return| matches!(found, Return::To(goal) if has_any(goal, names)) || *found == Return::Forgotten;
    // Before a first run that took over from a unit, there was that unit.
    let firsts = histories.iter().filter_map(|history| history.first()).filter(|first| first.run.id == latest);
    let took_over = firsts.flat_map(|first| first.servers.values()).any(|server| server.replaces.is_some());
    if !returns.iter().any(is_earlier) && !took_over {
        bail!(
            "there is no earlier generation to return to, since run {latest} was the first; `fleet down` removes servers"
        );
    }
    Ok(returns)
}

fn latest_change<'a>(history: &'a [Generation], names: &[String]) -> Option<(&'a Run, Return)> {
    for [before, after] in history.array_windows().rev() {
        if names.is_empty() || differ(before, after, names) {
            // The one between them was damaged.
            let is_next = before.number + 1 == after.number;
            return Some((&after.run, if is_next { Return::To(before.clone().into()) } else { Return::Forgotten }));
        }
    }
    // Before its first generation a host was empty. Before any other, its history has been cut.
    let first = history.first().filter(|first| names.is_empty() || has_any(first, names))?;
    let empty = Generation { number: 0, servers: Default::default(), gateway: None, ..first.clone() };
    Some((&first.run, if first.number == 1 { Return::To(empty.into()) } else { Return::Forgotten }))
}

fn has_any(generation: &Generation, names: &[String]) -> bool {
    generation.servers.keys().any(|name| names.is_empty() || names.contains(name))
}

fn differ(one: &Generation, other: &Generation, names: &[String]) -> bool {
    match names {
        [] => one.servers != other.servers || one.gateway != other.gateway,
        names => names.iter().any(|name| one.servers.get(name) != other.servers.get(name)),
    }
}

/// For each host, the generation that was in force once the run had ended.
pub fn after_run(histories: &[&[Generation]], id: &str, names: &[String]) -> Result<Vec<Return>> {
    let recency = recency(histories);
    let Some(&place) = recency.get(id) else {
        bail!("no host has a generation from run `{id}`; `fleet history` lists them");
    };
    let mut returns = Vec::new();
    for history in histories {
        returns.push(match history.iter().rfind(|generation| recency[generation.run.id.as_str()] >= place) {
            Some(goal) => Return::To(goal.clone().into()),
            None if !history.iter().any(|generation| has_any(generation, names)) => Return::Nowhere,
            None if history[0].number == 1 => Return::NotYetDeployed,
            None => Return::Forgotten,
        });
    }
    Ok(returns)
}

/// The rollback whose work a return to `goal` would undo.
pub fn undone_rollback<'a>(history: &'a [Generation], goal: &Generation, names: &[String]) -> Option<&'a Run> {
    let undoes = |[before, after]: &&[Generation; 2]| {
        after.run.command == Run::ROLLBACK
            && after.number > goal.number
            && differ(before, after, names)
            && !differ(before, goal, names)
    };
    history.array_windows().rfind(undoes).map(|[_, after]| &after.run)
}

/// A warning for each file that is no longer the one that the generation ran with.
pub fn replaced_files(goal: &Generation, observed: &Observed) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, now) in &observed.wanted_stamps {
        let Some((server, then)) = goal.servers.get(name).zip(goal.stamps.get(name)) else { continue };
        for path in changed_paths(then, now) {
            // A download is known by its checksum, even when it has been fetched again.
            if server.downloads.iter().all(|download| download.path != *path) {
                warnings
                    .push(format!("{path} is no longer the file that {name} ran with in generation {}", goal.number));
            }
        }
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Generations from `first` on, each with its run's id and time.
    fn history(first: u64, runs: &[(&str, u64)]) -> Vec<Generation> {
        let generation = |(number, &(id, time)): (u64, &(&str, u64))| {
            let run = Run { id: id.into(), time, ..Run::default() };
            let stored = serde_json::json!({
                "number": number, "run": run, "servers": {}, "boot_unit": null, "stamps": {},
                "pins": {"home": "", "cards": []},
            });
            serde_json::from_value(stored).unwrap()
        };
        (first..).zip(runs).map(generation).collect()
    }

    #[test]
    fn generations_order_runs_across_hosts_whatever_the_clocks_said() {
        let a = history(1, &[("first", 900), ("both", 1000), ("behind", 400)]);
        let b = history(1, &[("first", 900), ("both", 1000)]);
        let c = history(1, &[("apart", 300)]);
        let places = recency(&[&a, &b, &c]);
        assert_eq!(["behind", "both", "first", "apart"].map(|id| places[id]), [0, 1, 2, 3]);
        assert_eq!(after_run(&[&a, &b], "behind", &[]).unwrap()[1], Return::To(b[1].clone().into()));
    }

    #[test]
    fn runs_that_two_hosts_took_in_opposite_orders_are_still_placed() {
        let (a, b) = (history(1, &[("x", 1), ("y", 2)]), history(1, &[("y", 2), ("x", 1)]));
        assert_eq!(recency(&[&a, &b]), BTreeMap::from([("y", 0), ("x", 1)]));
    }
}
