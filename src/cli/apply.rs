use std::num::NonZeroUsize;

use anyhow::{Result, bail};
use serde_json::json;

use super::consent::confirm;
use super::hosts::Hosts;
use super::output::{self, BAD, Format, GOOD, WARN, paint};
use super::plan::view;
use super::progress::Progress;
use super::proposal::{self, Proposal};
use super::selection::Selection;
use super::{Answer, Globals, fetch, load};
use crate::base::text::printable;
use crate::deploy::Run;
use crate::ops::rollout;
use crate::ops::rollout::{Fate, HostChange};

/// Make the hosts run the profiles. It works, or everything is put back
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet apply
  fleet apply moe --yes
  fleet apply --tag rented --parallel 4 --keep-going")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    manner: Manner,
}

/// How a change is carried out.
#[derive(clap::Args)]
pub struct Manner {
    /// Do not ask; needed without a terminal
    #[arg(long, short)]
    yes: bool,
    /// Hosts to change at once, after the first has worked
    #[arg(long, value_name = "N", default_value = "1")]
    parallel: NonZeroUsize,
    /// Go on after a host fails, and leave the good hosts as they are
    #[arg(long)]
    keep_going: bool,
    /// Go on although files of the running servers have changed, so that a failure could not put them back exactly
    #[arg(long)]
    no_undo: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let hosts = Hosts::with_profiles(globals, &args.selection, &[])?;
    let run = rollout::new_run("apply", &hosts.fleet.folder);
    carry_out(proposal::gather(&hosts, &args.selection, Some(&run)).await?, &run, &args.manner).await
}

/// Shows a proposal, asks, rolls it out and reports.
pub async fn carry_out(mut proposal: Proposal, run: &Run, manner: &Manner) -> Result<Answer> {
    load::show_findings(&proposal.report);
    let mut json = view::json(&proposal);
    match manner.format {
        Format::Json => output::progress(view::text(&proposal).trim_end()),
        Format::Text => output::print(view::text(&proposal))?,
    }
    let mut answer = refusal(&proposal, manner).unwrap_or(Answer::Yes);
    proposal.hosts.retain(|host| answer == Answer::Yes && !host.plan.is_empty() && host.plan.obstacles.is_empty());
    if !proposal.hosts.is_empty() && !confirm("Apply this?", manner.yes)? {
        return Ok(Answer::No);
    }

    let outcomes = fetch_and_roll_out(proposal.hosts, run, manner).await?;
    let was_held_back = json["refused"] == true;
    answer = outcomes
        .iter()
        .map(|(_, outcome)| outcome.answer)
        .chain([answer, (!was_held_back).into()])
        .max()
        .unwrap_or(answer);
    if proposal.unreachable > 0 {
        answer = Answer::CouldNotRun;
    }
    match manner.format {
        Format::Json => {
            let host = |(host, outcome): &(String, Outcome)| json!({"host": host, "outcome": outcome.name, "message": outcome.text});
            (json["run"], json["ok"]) = (json!(run.id), json!(answer == Answer::Yes));
            json["hosts"] = outcomes.iter().map(host).collect();
            output::print_json(&json)?;
        }
        Format::Text if outcomes.is_empty() => {}
        Format::Text => {
            let line = |(host, outcome): &(String, Outcome)| {
                format!("{host} {}\n", paint(outcome.style, printable(&outcome.text)))
            };
            output::print(format_args!("{}Run {}.\n", outcomes.iter().map(line).collect::<String>(), run.id))?;
        }
    }
    Ok(answer)
}

/// The answer, if nothing may be changed. `--keep-going` leaves out only the hosts that are in trouble.
fn refusal(proposal: &Proposal, manner: &Manner) -> Option<Answer> {
    if proposal.report.has_errors() || (proposal.is_refused() && !manner.keep_going) {
        Some(Answer::No)
    } else if proposal.unreachable > 0 && !manner.keep_going {
        output::error("nothing was changed; `--keep-going` or `--host` would change the other hosts");
        Some(Answer::CouldNotRun)
    } else if !manner.no_undo && proposal.hosts.iter().any(|host| !host.plan.no_way_back.is_empty()) {
        output::error("there is no way back if this fails, so nothing was changed; pass `--no-undo` to go on");
        Some(Answer::No)
    } else {
        None
    }
}

/// Every host has its files before anything is stopped on any.
async fn fetch_and_roll_out(mut hosts: Vec<HostChange>, run: &Run, manner: &Manner) -> Result<Vec<(String, Outcome)>> {
    let unfetched = fetch::on_each(&mut hosts).await?;
    hosts.retain(|host| !unfetched.contains_key(&host.session.target.name));
    let fates = if unfetched.is_empty() || manner.keep_going {
        roll_out(&mut hosts, run, manner).await?
    } else {
        vec![Fate::Untouched; hosts.len()]
    };
    let not_fetched = |(host, cause)| {
        let text = format!("was not changed, since its files are not ready: {cause}");
        (host, Outcome { name: "not_fetched", text, style: BAD, answer: Answer::CouldNotRun })
    };
    let changed = hosts.iter().map(|host| host.session.target.name.clone()).zip(fates.iter().map(describe));
    Ok(changed.chain(unfetched.into_iter().map(not_fetched)).collect())
}

async fn roll_out(hosts: &mut [HostChange], run: &Run, manner: &Manner) -> Result<Vec<Fate>> {
    let progress = Progress::new(hosts.iter().map(|host| host.session.target.name.as_str()));
    let options = rollout::Options { parallel: manner.parallel.get(), keep_going: manner.keep_going };
    let show = |host: &str, event| progress.show(host, event);
    tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => {
            bail!("interrupted; a host that has begun finishes or undoes its change alone, and `fleet plan` shows what is left")
        }
        fates = rollout::roll_out(hosts, run, options, &show) => Ok(fates),
    }
}

struct Outcome {
    name: &'static str,
    text: String,
    style: anstyle::Style,
    answer: Answer,
}

fn describe(fate: &Fate) -> Outcome {
    let (name, text, style, answer) = match fate {
        Fate::Changed { generation, .. } => ("changed", format!("is at generation {generation}."), GOOD, Answer::Yes),
        Fate::Untouched => ("untouched", "was not touched.".into(), WARN, Answer::No),
        Fate::Refused(cause) => ("refused", format!("refused the change: {cause}"), BAD, Answer::CouldNotRun),
        Fate::Undone(cause) => ("rolled_back", format!("failed and was rolled back: {cause}"), BAD, Answer::No),
        Fate::Reverted => ("rolled_back", "was rolled back, since another host failed.".into(), WARN, Answer::No),
        Fate::NotRestored(cause) => ("not_restored", format!("could not be restored: {cause}"), BAD, Answer::No),
        Fate::Unknown(cause) => {
            ("unknown", format!("was lost, and finishes or undoes its change alone: {cause}"), BAD, Answer::CouldNotRun)
        }
    };
    Outcome { name, text, style, answer }
}
