//! `fleet run`: supervises this machine's servers in the foreground.

use anyhow::{Result, bail};

use super::hosts::Hosts;
use super::link::Target;
use super::plan::propose;
use super::{Answer, Event, EventSink, Scope, Selection, change, git, hosts};
use crate::config::{Manager, folder};
use crate::deploy::LogLine;
use crate::deploy::plan::Planner;
use crate::host::agent;
use crate::host::supervise::Stop;

pub struct RunRequest {
    pub scope: Scope,
    /// Run what the last apply left here, without reading the profiles.
    pub deployed: bool,
}

/// Its result is the servers' log, which goes to `on_line` until it is told to stop or every server has failed.
pub async fn run(request: &RunRequest, events: &dyn EventSink, on_line: &dyn Fn(&LogLine)) -> Result<Answer> {
    let (scope, selection) = (&request.scope, &request.scope.selection);
    // As a first process, it would otherwise ignore these signals until the servers are up.
    let mut stop = Stop::listen()?;
    let site = if !request.deployed {
        let hosts = Hosts::with_profiles(scope, &[], events)?;
        let target = this_machine(&hosts, selection)?;
        if let Some(answer) = record(&hosts, &target, selection, &mut stop, events).await? {
            return Ok(answer);
        }
        target.site
    } else if scope.folder.is_some() || folder::find(None).is_ok() {
        this_machine(&Hosts::load(scope, events)?, selection)?.site
    } else {
        agent::find_site()?
    };
    let say = |text: &str| events.emit(Event::Supervising(text));
    Ok(agent::run_in_foreground(site, stop.requested(), &say, on_line).await?.into())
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

/// Checks the profiles as an apply would, and makes them the generation to run. An answer means that the run ends here.
async fn record(
    hosts: &Hosts,
    target: &Target,
    selection: &Selection,
    stop: &mut Stop,
    events: &dyn EventSink,
) -> Result<Option<Answer>> {
    let run = git::new_run("run", &hosts.fleet.folder);
    let (mut proposal, mut sessions) =
        propose::propose_for(hosts, std::slice::from_ref(target), selection, Some(&run), events).await;
    events.emit(Event::Findings(&proposal.lint));
    if proposal.is_refused() {
        events.emit(Event::Proposed(&proposal));
        return Ok(Some(Answer::No));
    }
    let Some((planned, mut session)) = proposal.hosts.pop().zip(sessions.pop()) else { bail!("nothing was started") };
    let observed = &planned.observed;
    if let Some(name) = observed.servers.keys().find(|name| observed.is_up(name)) {
        bail!("{name} is already running here; stop it first, with `fleet down`");
    }
    tokio::select! {
        fetched = hosts::on(target, change::fetch(&mut session, &planned, events)) => fetched?,
        () = stop.requested() => return Ok(Some(Answer::Yes)),
    }
    let mut servers = planned.plan.servers.clone();
    servers
        .retain(|name, _| selection.has_name(name) && hosts.profiles_on(target).any(|profile| profile.name == *name));
    let transaction = Planner { site: &target.site, run: &run, observed }.record(&planned.plan, servers);
    Ok((!change::transact(&mut session, &transaction, events).await?).then_some(Answer::No))
}
