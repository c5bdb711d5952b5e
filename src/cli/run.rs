use anyhow::{Result, bail};

use super::hosts::{Hosts, Visit};
use super::plan::view;
use super::progress::Progress;
use super::selection::Selection;
use super::{Answer, Globals, fetch, load, logs, operate, output, proposal};
use crate::config::{Manager, folder};
use crate::deploy::{Change, LogLine, Run, Step};
use crate::host::agent;
use crate::host::supervise::Stop;
use crate::ops::rollout;
use crate::ops::rollout::{HostChange, Target};

/// Supervise this machine's servers in the foreground, as a container's entry point
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet run
  fleet run small
  fleet run --deployed")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Run what the last apply left here, without reading the profiles
    #[arg(long, conflicts_with = "names")]
    deployed: bool,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    // As a first process, it would otherwise ignore these signals until the servers are up.
    let mut stop = Stop::listen()?;
    let site = if !args.deployed {
        let hosts = Hosts::with_profiles(globals, &args.selection, &[])?;
        let target = this_machine(&hosts, &args.selection)?;
        let run = rollout::new_run("run", &hosts.fleet.folder);
        let Some(mut host) = checked(&hosts, &target, &args.selection, &run).await? else { return Ok(Answer::No) };
        tokio::select! {
            fetched = fetch::fetch(std::slice::from_mut(&mut host)) => fetched?,
            () = stop.requested() => return Ok(Answer::Yes),
        }
        if !record(&hosts, host, &args.selection, &run).await? {
            return Ok(Answer::No);
        }
        target.site
    } else if globals.fleet.is_some() || folder::find(None).is_ok() {
        this_machine(&Hosts::load(globals)?, &args.selection)?.site
    } else {
        agent::find_site()?
    };
    let print = |line: &LogLine| drop(output::print_unfolded(logs::prefixed(line, 0) + "\n"));
    Ok(agent::run_in_foreground(site, stop.requested(), |text| output::progress(format_args!("fleet: {text}")), print)
        .await?
        .into())
}

/// Whichever host the command is given is taken to be this machine: a container's name changes with every start.
fn this_machine(hosts: &Hosts, selection: &Selection) -> Result<Target> {
    let mut targets = hosts.targets_of_profiles(selection)?;
    if targets.len() > 1 {
        targets.retain(|target| target.access.ssh.is_none());
    }
    let Ok([mut target]) = <[Target; 1]>::try_from(targets) else {
        bail!("say which host this machine is, with `--host`")
    };
    (target.access.ssh, target.other_machine, target.site.manager) = (None, None, Manager::None);
    Ok(target)
}

/// Checks the profiles as an apply would; `None` if it would refuse them.
async fn checked(hosts: &Hosts, target: &Target, selection: &Selection, run: &Run) -> Result<Option<HostChange>> {
    let mut proposal = proposal::gather_from(hosts, std::slice::from_ref(target), selection, Some(run)).await?;
    load::show_findings(&proposal.report);
    if proposal.is_refused() {
        output::progress(view::text(&proposal).trim_end());
        return Ok(None);
    }
    let Some(host) = proposal.hosts.pop() else { bail!("nothing was started") };
    if let Some(name) = host.observed.servers.keys().find(|name| host.observed.is_up(name)) {
        bail!("{name} is already running here; stop it first, with `fleet down`");
    }
    Ok(Some(host))
}

/// Records the profiles as the generation to run. It starts nothing.
async fn record(hosts: &Hosts, host: HostChange, selection: &Selection, run: &Run) -> Result<bool> {
    let target = &host.session.target.clone();
    let mut servers = host.plan.servers;
    servers
        .retain(|name, _| selection.has_name(name) && hosts.profiles_on(target).any(|profile| profile.name == *name));
    let gone = host.observed.servers.keys().filter(|name| !servers.contains_key(*name)).cloned().map(Step::Remove);
    let steps = gone.chain(servers.keys().cloned().map(Step::Install)).collect();
    let (held, change) = (host.observed.held.clone(), Change::Deploy { servers, boot_unit: None });
    let mut visit = Visit { session: host.session, observed: host.observed };
    Ok(operate::transact(&mut visit, run, steps, held, change, &Progress::new([target.name.as_str()])).await?
        == Answer::Yes)
}
