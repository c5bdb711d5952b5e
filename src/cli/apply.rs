use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::{BAD, Format, GOOD, WARN, paint};
use super::terminal::Terminal;
use crate::base::text::printable;
use crate::ops::Answer;
use crate::ops::apply::{ApplyReport, ApplyRequest, HostOutcome, apply};

/// Make the hosts run the profiles. It works, or everything is put back
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet apply
  fleet apply moe --yes
  fleet apply --tag rented --parallel 4 --keep-going
  fleet apply --plan plan.json")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Apply exactly what `fleet plan --out` saved, without asking, or refuse
    #[arg(long, value_name = "FILE", conflicts_with_all = ["names", "hosts", "tags"])]
    plan: Option<PathBuf>,
    /// Go on although the checkout may lack what a host runs, whatever `policy.require_ancestor` says
    #[arg(long)]
    allow_stale: bool,
    #[command(flatten)]
    flags: RolloutFlags,
}

/// How a change is carried out.
#[derive(clap::Args)]
pub struct RolloutFlags {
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
    let Args { selection, plan, allow_stale, mut flags } = args;
    flags.yes |= plan.is_some();
    let request = ApplyRequest { plan, allows_stale: allow_stale, ..flags.request(globals, &selection) };
    flags.print(apply(&request, &flags.terminal()).await?)
}

impl RolloutFlags {
    pub fn request(&self, globals: &Globals, selection: &SelectionArgs) -> ApplyRequest {
        let RolloutFlags { parallel, keep_going, no_undo, .. } = *self;
        let (scope, parallel) = (globals.scope(selection), parallel.get());
        ApplyRequest { scope, parallel, keep_going, no_undo, allows_stale: false, plan: None }
    }

    pub fn terminal(&self) -> Terminal {
        Terminal::granting(self.yes).with_plans_on_stdout(self.format == Format::Text)
    }

    pub fn print(&self, report: Option<ApplyReport>) -> Result<Answer> {
        let Some(report) = report else { return Ok(Answer::No) };
        self.format.print(&report, text)?;
        Ok(report.answer)
    }
}

fn text(report: &ApplyReport) -> String {
    let mut text = String::new();
    for host in &report.hosts {
        let style = match host.outcome {
            HostOutcome::Changed => GOOD,
            HostOutcome::Untouched | HostOutcome::HeldBack | HostOutcome::Reverted => WARN,
            _ => BAD,
        };
        text += &format!("{} {}\n", host.host, paint(style, printable(&host.message)));
    }
    if text.is_empty() { text } else { format!("{text}Run {}.\n", report.run) }
}
