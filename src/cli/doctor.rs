use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::hosts::Hosts;
use super::output::{self, BAD, BOLD, Format, GOOD, paint};
use super::selection::Selection;
use super::{Answer, Globals};
use crate::base::text::{count, printable};
use crate::base::units::MIB;
use crate::config::survey::Survey;
use crate::deploy;
use crate::deploy::{Checkup, Request};
use crate::host::probe;
use crate::llama::Key;
use crate::ops::rollout;
use crate::ops::rollout::{Presence, Session, Target};

/// Check that each host is ready to serve, and say how to fix what is not
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet doctor
  fleet doctor --host den")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let hosts = Hosts::load(globals)?;
    args.selection.check(&hosts.fleet)?;
    let facts = probe::gather_facts(&hosts.fleet, &hosts.lock, BTreeMap::new());
    let survey = Survey::new(&hosts.fleet, &facts);
    let targets = hosts.targets_of_profiles(&args.selection)?;
    let results = rollout::for_each(&targets, async |target| examine(target, request(&survey, target)).await).await;

    let is_reached = results.iter().all(Result::is_ok);
    let checkups: Vec<(&Target, Vec<Checkup>)> =
        targets.iter().zip(results).map(|(target, result)| (target, with_access(target, result))).collect();
    let problems = checkups.iter().flat_map(|(_, checkups)| checkups).filter(|checkup| !checkup.ok).count();
    match args.format {
        Format::Json => {
            let all = checkups
                .iter()
                .flat_map(|(target, checkups)| checkups.iter().map(move |checkup| (&target.name, checkup)));
            let checks: Vec<_> = all.map(|(host, Checkup { check, ok, detail, fix })| json!({"host": host, "check": check, "ok": ok, "detail": detail, "fix": fix})).collect();
            output::print_json(&json!({"ok": problems == 0, "checks": checks}))?;
        }
        Format::Text => {
            let summary =
                if problems == 0 { paint(GOOD, "No problems.") } else { paint(BAD, count(problems, "problem") + ".") };
            output::print_unfolded(
                checkups.iter().map(|(target, checkups)| text(target, checkups)).collect::<String>() + &summary + "\n",
            )?;
        }
    }
    Ok(if is_reached { (problems == 0).into() } else { Answer::CouldNotRun })
}

/// The runtimes that the host's profiles use, or all of its runtimes while it has no profiles.
fn request(survey: &Survey, target: &Target) -> Request {
    let servers: Vec<_> = survey.servers.iter().filter(|server| server.profile.host.name == target.name).collect();
    let used = servers.iter().map(|server| (&server.profile.runtime, &server.profile.env));
    let no_variables = BTreeMap::new();
    let declared = survey
        .fleet
        .host(&target.name)
        .filter(|_| servers.is_empty())
        .into_iter()
        .flat_map(|host| host.runtimes.values().flatten());
    let runtimes = used.chain(declared.map(|runtime| (runtime, &no_variables)));
    let runtimes: BTreeMap<_, _> =
        runtimes.map(|(runtime, env)| (&runtime.name, deploy::runtime_query(survey.fleet, runtime, env))).collect();
    let locking = servers
        .iter()
        .filter(|server| server.settings().text(Key::LoadMode).is_some_and(|mode| mode.contains("mlock")));
    let locked = locking
        .filter_map(|server| server.estimate.as_ref().ok())
        .map(|estimate| estimate.ram.resident + estimate.ram.mapped)
        .max();
    Request::Doctor {
        site: target.site.clone(),
        runtimes: runtimes.into_values().collect(),
        locked_mib: locked.unwrap_or(0) / MIB,
    }
}

async fn examine(target: &Target, request: Request) -> Result<Vec<Checkup>> {
    Session::open(target, Presence::Install).await?.ask(&request).await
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

fn text(target: &Target, checkups: &[Checkup]) -> String {
    let rows = checkups.iter().flat_map(|checkup| {
        let mark = if checkup.ok { paint(GOOD, "  ok") } else { paint(BAD, "  PROBLEM") };
        let fix =
            checkup.fix.as_ref().map(|fix| vec![String::new(), String::new(), format!("fix: {}", printable(fix))]);
        [vec![mark, checkup.check.clone(), printable(&checkup.detail)]].into_iter().chain(fix)
    });
    format!("{}\n{}\n", paint(BOLD, &target.name), output::table(&rows.collect::<Vec<_>>(), &[]))
}
