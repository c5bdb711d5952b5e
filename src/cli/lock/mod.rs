mod measure;
mod pins;

use anyhow::Result;
use serde_json::json;

use super::hosts::{self, Hosts};
use super::output::{self, Format};
use super::selection::{Selection, check_all};
use super::{Answer, Globals, load};
use crate::config::facts::{Inventory, Lock};
use crate::config::folder::shown;
use crate::deploy;
use crate::ops::rollout;
use crate::ops::rollout::{Presence, Session, Target};

/// Read each host's models, runtimes, cards and RAM into fleet.lock, and pin models from the Hub
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet lock
  fleet lock --host den --measure
  fleet lock chat --update")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Write nothing, and exit 1 if the lock is out of date
    #[arg(long)]
    check: bool,
    /// Pin models from the Hub or a URL anew, to what is published now
    #[arg(long, conflicts_with = "forget")]
    update: bool,
    /// Also record the memory that running servers really hold, for `fit` to prefer
    #[arg(long, conflicts_with_all = ["check", "forget"])]
    measure: bool,
    /// Drop a host from the lock, without contacting any; may be repeated
    #[arg(long, value_name = "HOST", conflicts_with = "check")]
    forget: Vec<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let mut hosts = Hosts::with_profiles(globals, &args.selection, &[])?;
    // A profile that cannot be read might lose its model from the lock.
    if args.forget.is_empty() && load::show_file_problems(&hosts.fleet, &Selection::default()) {
        return Ok(Answer::No);
    }
    let before = hosts.lock.clone();
    let (models, are_pinned) = match args.forget.as_slice() {
        [] => pins::refresh(&mut hosts, &args.selection, args.update)?,
        _ => (Changes::new(), true),
    };
    let (changes, are_read) = match args.forget.as_slice() {
        [] => refresh(&mut hosts, &args.selection, args.measure).await?,
        names => (forget(&mut hosts.lock, names)?, true),
    };
    let (is_current, is_complete) = (hosts.lock == before, are_pinned && are_read);
    if !args.check && !is_current {
        hosts.lock.write(&hosts.fleet.folder)?;
    }
    hosts.warn_of_deleted();

    match args.format {
        Format::Json => {
            let changes: Vec<_> =
                changes.iter().map(|(host, change)| json!({"host": host, "change": change})).collect();
            let models: Vec<_> = models.iter().map(|(name, change)| json!({"model": name, "change": change})).collect();
            output::print_json(&json!({"changes": changes, "pins": models, "complete": is_complete}))?;
        }
        Format::Text => {
            let path = shown(&Lock::path(&hosts.fleet.folder));
            let summary = match (is_current, args.check) {
                (true, _) if !is_complete => format!("{path} is unchanged, and not everything could be read"),
                (true, _) => format!("{path} is up to date"),
                (false, true) if args.update => format!("{path} is out of date; run `fleet lock --update`"),
                (false, true) => format!("{path} is out of date; run `fleet lock`"),
                (false, false) => format!("wrote {path}"),
            };
            let lines: String = models
                .iter()
                .chain(&changes)
                .map(|(name, change)| crate::base::text::printable(&format!("{name} {change}\n")))
                .collect();
            output::print(format_args!("{lines}{summary}\n"))?;
        }
    }
    Ok(if is_complete { (is_current || !args.check).into() } else { Answer::CouldNotRun })
}

/// A host's or a model's name, and what changed about it.
type Changes = Vec<(String, String)>;

fn forget(lock: &mut Lock, names: &[String]) -> Result<Changes> {
    check_all("locked host", names, lock.hosts.keys().map(String::as_str).collect())?;
    lock.hosts.retain(|name, _| !names.contains(name));
    Ok(names.iter().map(|name| (name.clone(), "is forgotten".into())).collect())
}

/// Also returns whether all that running profiles need could be read.
async fn refresh(hosts: &mut Hosts, selection: &Selection, measures: bool) -> Result<(Changes, bool)> {
    let targets = hosts.targets_of_profiles(selection)?;
    let read = async |target: &Target| {
        let mut session = Session::open(target, Presence::Install).await?;
        Ok((hosts::inventory(hosts, &mut session, false).await?, session))
    };
    let (inventories, unreachable) =
        hosts::reached(rollout::for_each(&targets, async |target| hosts::on(target, read(target)).await).await);
    let (mut changes, mut is_complete) = (Vec::new(), unreachable == 0);
    let mut sessions = Vec::new();
    for (mut inventory, session) in inventories {
        let target = &session.target;
        is_complete &= report_failures(hosts, target, &inventory);
        hosts.lock.hosts.get(&target.name).into_iter().for_each(|locked| inventory.fall_back_on(&locked.facts));
        let recorded = hosts.lock.record(&target.name, target.access.clone(), inventory.facts);
        changes.extend(recorded.into_iter().map(|change| (target.name.clone(), change)));
        sessions.push(session);
    }
    if measures {
        changes.extend(measure::measure(hosts, selection, &mut sessions).await?);
    }
    Ok((changes, is_complete))
}

/// Returns whether none of them is an error.
fn report_failures(hosts: &Hosts, target: &Target, inventory: &Inventory) -> bool {
    let running = hosts.profiles_on(target).filter(|profile| profile.is_running);
    let needed = deploy::query_for(&hosts.fleet, &target.site, running, Some(&inventory.facts));
    let has_help_file = |bin: &String| {
        hosts.profiles_on(target).any(|profile| profile.runtime.bin == *bin && profile.runtime.help_file.is_some())
    };
    let mut is_complete = true;
    for (path, cause) in &inventory.failures {
        if has_help_file(path) {
            output::note(format_args!("{}: {cause}; its `help_file` stands in", target.name));
        } else if needed.models.contains_key(path) || needed.runtimes.contains_key(path) {
            output::error(format_args!("{}: {cause}", target.name));
            is_complete = false;
        } else {
            output::warning(format_args!("{}: {cause}; only stopped profiles need it", target.name));
        }
    }
    is_complete
}
