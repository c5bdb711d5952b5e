//! `fleet doctor`: whether each host is ready to serve.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::answer::Answer;
use super::event::EventSink;
use super::hosts::Hosts;
use super::link::{self, Presence, Session, Target};
use super::selection::Scope;
use crate::base::units::MIB;
use crate::config::survey::Survey;
use crate::deploy::{self, Checkup, Request};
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
    let results =
        link::for_each(&targets, async |target| examine(target, request(&survey, target), events).await).await;

    let unreachable = results.iter().filter(|result| result.is_err()).count();
    let mut checks = Vec::new();
    for (target, result) in targets.iter().zip(results) {
        let checkups = with_access(target, result).into_iter();
        checks.extend(checkups.map(|checkup| HostCheckup { host: target.name.clone(), checkup }));
    }
    let ok = checks.iter().all(|check| check.checkup.ok);
    Ok(DoctorReport { ok, checks, answer: Answer::of_hosts(unreachable, ok) })
}

/// It asks about the runtimes that the host's profiles use, or all of its runtimes while it has no profiles.
fn request(survey: &Survey, target: &Target) -> Request {
    let (mut runtimes, mut locked) = (BTreeMap::new(), 0);
    for server in survey.servers.iter().filter(|server| server.profile.host.name == target.name) {
        let runtime = &server.profile.runtime;
        runtimes.insert(&runtime.name, deploy::runtime_query(survey.fleet, runtime, &server.profile.env));
        if let Ok(estimate) = &server.estimate
            && server.settings().text(Key::LoadMode).is_some_and(|mode| mode.contains("mlock"))
        {
            locked = locked.max(estimate.ram.resident + estimate.ram.mapped);
        }
    }
    if let Some(host) = survey.fleet.host(&target.name).filter(|_| runtimes.is_empty()) {
        for runtime in host.runtimes.values().flatten() {
            runtimes.insert(&runtime.name, deploy::runtime_query(survey.fleet, runtime, &BTreeMap::new()));
        }
    }
    Request::Doctor { site: target.site.clone(), runtimes: runtimes.into_values().collect(), locked_mib: locked / MIB }
}

async fn examine(target: &Target, request: Request, events: &dyn EventSink) -> Result<Vec<Checkup>> {
    Session::open(target, Presence::Install(events)).await?.ask(&request).await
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
