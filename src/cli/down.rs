use anyhow::Result;
use serde_json::json;

use super::hosts::{self, Hosts, Visit};
use super::output::{self, BAD, Format, paint};
use super::progress::Progress;
use super::selection::Selection;
use super::{Answer, Globals, consent, operate, proposal};
use crate::deploy::{Change, Run, Step};
use crate::ops::rollout;

/// Remove this fleet from its hosts: servers, units, state and logs. Models and binaries of llama.cpp stay
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet down
  fleet down small
  fleet down --host rig --yes")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Do not ask; needed without a terminal
    #[arg(long, short)]
    yes: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let mut hosts = Hosts::load(globals)?;
    let mut selection = args.selection.clone();
    if selection.is_everything() {
        let enabled = hosts.fleet.hosts.iter().filter(|host| host.enabled).map(|host| &host.name);
        selection.hosts = enabled.chain(hosts.deleted()).cloned().collect();
    }
    let (mut visits, unreachable) = hosts.visit(&selection).await?;
    let removals: Vec<(String, String)> = visits
        .iter()
        .flat_map(|visit| visit.chosen(&selection).into_iter().map(|name| (visit.host().to_owned(), name)))
        .collect();
    removals
        .iter()
        .for_each(|(host, name)| output::progress(format_args!("{} {name} on {host}", paint(BAD, "- remove"))));
    if !removals.is_empty() && !consent::confirm("Remove these?", args.yes)? {
        return Ok(Answer::No);
    }

    for visit in visits.iter().filter(|_| selection.names.is_empty()) {
        if let Some(download) = visit.observed.deployed_servers().values().find_map(|server| server.downloads.first()) {
            let (host, folder) = (visit.host(), download.download_dir());
            output::note(format_args!("{host} keeps its downloaded models; delete {folder} there to free the space"));
        }
    }
    let run = rollout::new_run("down", &hosts.fleet.folder);
    let progress = Progress::new(visits.iter().map(Visit::host));
    let results = rollout::for_each(&mut visits, async |visit| {
        Ok((take_down(visit, &selection, &run, &progress).await?, visit.host().to_owned()))
    });
    let (answers, failed) = hosts::reached(results.await);
    let cleared: Vec<&String> =
        answers.iter().filter(|(answer, _)| *answer == Answer::Yes).map(|(_, host)| host).collect();
    if selection.names.is_empty() && hosts.deleted().any(|name| cleared.contains(&name)) {
        hosts.lock.hosts.retain(|name, _| hosts.fleet.host(name).is_some() || !cleared.contains(&name));
        hosts.lock.write(&hosts.fleet.folder)?;
    }

    let removed: Vec<_> = removals.iter().filter(|(host, _)| cleared.contains(&host)).collect();
    let answer = if unreachable + failed > 0 { Answer::CouldNotRun } else { (cleared.len() == answers.len()).into() };
    match args.format {
        Format::Json => {
            let changes: Vec<_> =
                removed.iter().map(|(host, name)| json!({"host": host, "name": name, "action": "remove"})).collect();
            output::print_json(&json!({"ok": answer == Answer::Yes, "changes": changes}))?;
        }
        Format::Text if removals.is_empty() && answer == Answer::Yes => output::print("Nothing is deployed.\n")?,
        Format::Text => {
            output::print(format_args!("Removed {}.\n", crate::base::text::count(removed.len(), "server")))?
        }
    }
    Ok(answer)
}

async fn take_down(visit: &mut Visit, selection: &Selection, run: &Run, progress: &Progress) -> Result<Answer> {
    if !visit.session.has_agent {
        return Ok(Answer::Yes);
    }
    let target = visit.session.target.clone();
    visit.observed = hosts::on(&target, proposal::settled(&mut visit.session, &Default::default(), run)).await?;
    let names = visit.chosen(selection);
    let change = match visit.observed.generation.clone().filter(|_| !selection.names.is_empty()) {
        Some(mut kept) => {
            kept.servers.retain(|name, _| !names.contains(name));
            Change::Deploy { servers: kept.servers, boot_unit: kept.boot_unit }
        }
        None => Change::Teardown,
    };
    let held = visit.observed.held.clone();
    operate::transact(visit, run, names.into_iter().map(Step::Remove).collect(), held, change, progress).await
}
