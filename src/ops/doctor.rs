//! `fleet doctor`: whether each host is ready to serve.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::answer::Answer;
use super::builds;
use super::event::EventSink;
use super::hosts::Hosts;
use super::link::{self, Presence, Session, Target};
use super::selection::Scope;
use crate::base::units::MIB;
use crate::config::facts::Hold;
use crate::config::survey::Survey;
use crate::deploy::{self, BuildQuery, Checkup, Request};
use crate::llama::Key;

#[derive(Serialize)]
pub struct DoctorReport {
    ok: bool,
    /// Host by host.
    pub checks: Vec<HostCheckup>,
    #[serde(skip)]
    pub answer: Answer,
}

#[derive(Serialize)]
pub struct HostCheckup {
    pub host: String,
    #[serde(flatten)]
    pub checkup: Checkup,
}

pub async fn doctor(scope: &Scope, events: &dyn EventSink) -> Result<DoctorReport> {
    let hosts = Hosts::load(scope, events)?;
    scope.selection.check(&hosts.fleet)?;
    let facts = hosts.locked_facts();
    let survey = Survey::new(&hosts.fleet, &facts);
    let targets = hosts.targets_of_profiles(&scope.selection)?;
    let results = link::for_each(&targets, async |target| examine(&hosts, &survey, target, events).await).await;

    let unreachable = results.iter().filter(|result| result.is_err()).count();
    let mut checks = Vec::new();
    for (target, result) in targets.iter().zip(results) {
        let checkups = with_access(target, result).into_iter();
        checks.extend(checkups.map(|checkup| HostCheckup { host: target.name.clone(), checkup }));
    }
    let ok = checks.iter().all(|check| check.checkup.ok);
    Ok(DoctorReport { ok, checks, answer: Answer::of_hosts(unreachable, ok) })
}

/// What an owner of other hardware can paste into a bug. Hosts have numbers, and checks no details, since those hold paths.
#[derive(Serialize)]
pub struct BugReport {
    pub fleet: String,
    pub hosts: Vec<Vec<(String, String)>>,
}

pub async fn bug_report(scope: &Scope, events: &dyn EventSink) -> Result<BugReport> {
    let (checked, hosts) = (doctor(scope, events).await?, Hosts::load(scope, events)?);
    let describe = async |target: &Target| {
        let asked = async {
            Session::open(target, Presence::Install(events)).await?.ask(&Request::Describe(target.site.clone())).await
        };
        let mut facts: Vec<(String, String)> = asked.await.unwrap_or_default();
        let runtimes = hosts.fleet.host(&target.name).into_iter().flat_map(|host| host.runtimes.values().flatten());
        facts.extend(runtimes.filter_map(|runtime| {
            let version = &hosts.locked(target)?.runtimes.get(&runtime.key)?.version;
            Some(("build".into(), format!("{version}, for {}", runtime.backend.name())))
        }));
        let own = checked.checks.iter().filter(|check| check.host == target.name && check.checkup.fix.is_some());
        facts.extend(own.map(|check| ("trouble with".into(), check.checkup.check.clone())));
        facts
    };
    let described = link::for_each(&hosts.targets_of_profiles(&scope.selection)?, describe).await;
    let fleet = format!("{}, on {} {}", deploy::VERSION, std::env::consts::OS, std::env::consts::ARCH);
    Ok(BugReport { fleet, hosts: described })
}

/// It asks about the runtimes that the host's profiles use, or all of its runtimes while it has no profiles.
/// One that cannot be asked about, for a fault on the controller, is a failed check.
fn request(hosts: &Hosts, survey: &Survey, target: &Target) -> (Request, Vec<Checkup>) {
    let (mut used, mut locked) = (BTreeMap::new(), 0);
    for server in survey.servers.iter().filter(|server| server.profile.host.name == target.name) {
        used.insert(&server.profile.runtime.name, (&server.profile.runtime, server.profile.env.clone()));
        if let Ok(estimate) = &server.estimate
            && server.settings().text(Key::LoadMode).is_some_and(|mode| mode.contains("mlock"))
        {
            locked = locked.max(estimate.ram.resident + estimate.ram.mapped);
        }
    }
    let (mut runtimes, mut asked, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    if let Some(host) = survey.fleet.host(&target.name) {
        if used.is_empty() {
            used.extend(host.runtimes.values().flatten().map(|runtime| (&runtime.name, (runtime, runtime.env()))));
        }
        for (runtime, env) in used.into_values() {
            runtimes.extend(deploy::runtime_query(survey.fleet, host, runtime, &env, hosts.locked(target)));
            match builds::query_for(hosts, target, runtime) {
                Some(Ok(query)) => {
                    let pin = builds::current_pin(hosts, target, runtime, &query);
                    let hold = pin.map_or(Hold::Nothing, |pin| Hold::Exactly(pin.content.clone()));
                    asked.push(BuildQuery { hold, ..query });
                }
                Some(Err(error)) => failed.push(Checkup {
                    check: "runtime".into(),
                    ok: false,
                    detail: format!("{error:#}"),
                    fix: Some(format!("mend that on the controller, or correct the runtime `{}`", runtime.name)),
                }),
                None => {}
            }
        }
    }
    (Request::Doctor { site: target.site.clone(), runtimes, builds: asked, locked_mib: locked / MIB }, failed)
}

async fn examine(hosts: &Hosts, survey: &Survey<'_>, target: &Target, events: &dyn EventSink) -> Result<Vec<Checkup>> {
    let (request, failed) = request(hosts, survey, target);
    let checkups: Vec<Checkup> = Session::open(target, Presence::Install(events)).await?.ask(&request).await?;
    Ok([checkups, failed].concat())
}

fn with_access(target: &Target, examined: Result<Vec<Checkup>>) -> Vec<Checkup> {
    let check = if target.access.ssh.is_some() { "ssh" } else { "access" }.to_owned();
    let destination = target.access.ssh.as_ref();
    match examined {
        Ok(checkups) => {
            let detail = destination.map_or("this machine".into(), |destination| format!("{destination} answers"));
            [vec![Checkup { check, ok: true, detail, fix: None }], checkups].concat()
        }
        Err(error) => {
            let fix = destination.map(|destination| {
                format!("ssh -v {destination} true shows why; ssh-copy-id {destination} installs your key")
            });
            vec![Checkup { check, ok: false, detail: format!("{error:#}"), fix }]
        }
    }
}
