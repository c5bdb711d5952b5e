//! Which generation each host returns to. Each history is a host's generations, oldest first.

use anyhow::{Context, Result, bail};

use super::generation::{Generation, Run, changed_paths};
use super::observed::Observed;

/// For each host, its generation from before the latest run; `None` where that run changed nothing.
/// With `names`, only runs that changed one of those servers count.
pub fn before_latest(histories: &[&[Generation]], names: &[String]) -> Result<Vec<Option<Generation>>> {
    let changes: Vec<_> = histories.iter().map(|history| latest_change(history, names)).collect();
    let runs = changes.iter().flatten().map(|change| change.run);
    let latest = runs.max_by_key(|run| (run.time, &run.id)).context("nothing is deployed")?;
    let mut goals = Vec::new();
    for change in changes {
        goals.push(change.filter(|change| change.run.id == latest.id).map(|change| change.before));
    }
    let mut earlier_servers = goals.iter().flatten().flat_map(|goal| goal.servers.keys());
    if !earlier_servers.any(|name| names.is_empty() || names.contains(name)) {
        bail!(
            "there is no earlier generation to return to, since run {} was the first; `fleet down` removes servers",
            latest.id
        );
    }
    Ok(goals)
}

struct LatestChange<'a> {
    run: &'a Run,
    before: Generation,
}

fn latest_change<'a>(history: &'a [Generation], names: &[String]) -> Option<LatestChange<'a>> {
    for [before, after] in history.array_windows().rev() {
        if names.is_empty() || names.iter().any(|name| before.servers.get(name) != after.servers.get(name)) {
            return Some(LatestChange { run: &after.run, before: before.clone() });
        }
    }
    // Before its first generation a host was empty. Before any other, its history has been cut.
    let first = history.first().filter(|first| first.number == 1)?;
    Some(LatestChange { run: &first.run, before: Generation { servers: Default::default(), ..first.clone() } })
}

/// For each host, the generation that was in force once the run had ended; `None` where there was none yet.
pub fn after_run(histories: &[&[Generation]], id: &str) -> Result<Vec<Option<Generation>>> {
    if !histories.iter().copied().flatten().any(|generation| generation.run.id == id) {
        bail!("no host has a generation from run `{id}`; `fleet history` lists them");
    }
    let mut goals = Vec::new();
    for history in histories {
        let own = history.iter().find(|generation| generation.run.id == id);
        goals.push(own.or_else(|| history.iter().rfind(|generation| generation.run.id.as_str() < id)).cloned());
    }
    Ok(goals)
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
