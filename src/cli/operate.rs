//! `restart`, `stop` and `start`: changes to processes that leave the generation as it is.

use anyhow::{Result, bail};
use serde_json::json;

use super::hosts::{self, Hosts, Visit};
use super::output::{self, Format};
use super::progress::Progress;
use super::selection::Selection;
use super::{Answer, Globals, proposal};
use crate::deploy::{Change, Observed, Outcome, Run, Step, Transaction};
use crate::ops::rollout;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Restart,
    Stop,
    Start,
}

impl Operation {
    /// The command, and what it leaves a server as.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Operation::Restart => ("restart", "restarted"),
            Operation::Stop => ("stop", "stopped until `fleet start`"),
            Operation::Start => ("start", "running"),
        }
    }
}

pub async fn run(globals: &Globals, operation: Operation, args: Args) -> Result<Answer> {
    if args.selection.is_everything() {
        bail!("name the servers, or give `--host` or `--tag`");
    }
    let hosts = Hosts::load(globals)?;
    let (mut visits, unreachable) = hosts.visit(&args.selection).await?;
    let run = rollout::new_run(operation.words().0, &hosts.fleet.folder);
    let progress = Progress::new(visits.iter().map(Visit::host));
    let mut answer = if unreachable > 0 { Answer::CouldNotRun } else { Answer::Yes };
    let mut done = Vec::new();
    // One host at a time, so that replicas are never all down.
    for visit in &mut visits {
        let target = visit.session.target.clone();
        let names = hosts::on(&target, prepare(visit, operation, &args.selection, &run)).await?;
        let (steps, held) = steps(operation, &names, &visit.observed);
        let outcome = transact(visit, &run, steps, held, Change::Operate, &progress).await?;
        answer = answer.max(outcome);
        if outcome != Answer::Yes {
            break;
        }
        done.extend(names.into_iter().map(|name| (target.name.clone(), name)));
    }
    match args.format {
        Format::Json => {
            let instances: Vec<_> = done.iter().map(|(host, name)| json!({"host": host, "name": name})).collect();
            output::print_json(&json!({"ok": answer == Answer::Yes, "instances": instances}))?;
        }
        Format::Text => output::print(
            done.iter()
                .map(|(host, name)| format!("{name} on {host} is {}.\n", operation.words().1))
                .collect::<String>(),
        )?,
    }
    Ok(answer)
}

/// The servers to act on. One that cannot be is an error if it was named, and is otherwise passed over.
async fn prepare(visit: &mut Visit, operation: Operation, selection: &Selection, run: &Run) -> Result<Vec<String>> {
    visit.observed = proposal::settled(&mut visit.session, &Default::default(), run).await?;
    let mut names = Vec::new();
    for name in visit.chosen(selection) {
        let objection = match operation {
            Operation::Stop => None,
            _ if visit.observed.deployed(&name).is_some_and(|server| !server.is_running) => {
                Some("has `state: stopped`; change its profile, and apply".into())
            }
            Operation::Restart if visit.observed.held.contains(&name) => {
                Some(format!("is held down; run `fleet start {name}`"))
            }
            _ => None,
        };
        match objection {
            Some(objection) if selection.names.contains(&name) => bail!("{name} {objection}"),
            Some(_) => {}
            None => names.push(name),
        }
    }
    Ok(names)
}

type Held = std::collections::BTreeSet<String>;

fn steps(operation: Operation, names: &[String], observed: &Observed) -> (Vec<Step>, Held) {
    let mut held = observed.held.clone();
    held.retain(|name| !names.contains(name));
    let names = names.iter().cloned();
    let steps = match operation {
        Operation::Restart => names.map(Step::Start).collect(),
        Operation::Start => names.filter(|name| !observed.is_up(name)).map(Step::Start).collect(),
        Operation::Stop => {
            held.extend(names.clone());
            names.map(Step::Stop).collect()
        }
    };
    (steps, held)
}

/// Runs one transaction on a host that was just observed, and reports a failure.
pub async fn transact(
    visit: &mut Visit,
    run: &Run,
    steps: Vec<Step>,
    held: Held,
    change: Change,
    progress: &Progress,
) -> Result<Answer> {
    let target = visit.session.target.clone();
    let transaction =
        Transaction { site: target.site.clone(), run: run.clone(), base: visit.observed.serial, steps, held, change };
    match hosts::on(&target, visit.session.transact(&transaction, &|event| progress.show(&target.name, event))).await? {
        Outcome::Committed { .. } | Outcome::Tried => Ok(Answer::Yes),
        Outcome::Refused(cause) => bail!("{}: {cause}", target.name),
        Outcome::Undone(_) | Outcome::Failed(_) => Ok(Answer::No),
    }
}
