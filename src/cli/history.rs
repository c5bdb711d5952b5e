use anyhow::Result;
use serde_json::json;

use super::hosts::{self, Hosts};
use super::output::{self, BOLD, Format, GOOD, paint};
use super::selection::Selection;
use super::{Answer, Globals};
use crate::base::text::printable;
use crate::deploy::{Generation, History, Outcome};
use crate::ops::rollout;
use crate::ops::rollout::{Presence, Session, Target};

/// List each host's generations, with time, user and git commit
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet history
  fleet history --host den --format json")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub struct HostHistory {
    pub session: Session,
    pub history: History,
}

/// Also returns the number of hosts that did not answer.
pub async fn read(hosts: &Hosts, selection: &Selection) -> Result<(Vec<HostHistory>, usize)> {
    let read = async |target: &Target| {
        let mut session = Session::open(target, Presence::IfDeployed).await?;
        Ok(HostHistory { history: session.history().await?, session })
    };
    let targets = hosts.targets(selection)?;
    Ok(hosts::reached(rollout::for_each(&targets, async |target| hosts::on(target, read(target)).await).await))
}

struct Row<'a> {
    host: &'a str,
    generation: &'a Generation,
    is_current: bool,
    /// Servers that came, changed and went, marked `+`, `~` and `-`.
    changes: Vec<String>,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let (histories, unreachable) = read(&Hosts::load(globals)?, &args.selection).await?;
    let mut rows: Vec<Row> = histories.iter().flat_map(|host| rows(host, &args.selection)).collect();
    rows.sort_by(|a, b| b.generation.run.id.cmp(&a.generation.run.id).then(a.host.cmp(b.host)));
    match args.format {
        Format::Json => output::print_json(&json!({"generations": rows.iter().map(Row::json).collect::<Vec<_>>()}))?,
        Format::Text if rows.is_empty() => output::print("Nothing is deployed.\n")?,
        Format::Text => {
            let head = ["RUN", "HOST", "GEN", "TIME (UTC)", "USER", "COMMIT", "COMMAND", "CHANGES"]
                .map(|title| paint(BOLD, title));
            let cells: Vec<_> = rows.iter().map(Row::cells).collect();
            output::print(output::fitted_table(
                head.into(),
                &cells,
                &[],
                output::terminal_width().unwrap_or(usize::MAX),
            ))?;
        }
    }
    for host in &histories {
        if let Some((run, Outcome::Undone(cause) | Outcome::Failed(cause))) = &host.history.last {
            output::note(format_args!("{}: the latest change, {run}, failed: {cause}", host.session.target.name));
        }
    }
    Ok(if unreachable > 0 { Answer::CouldNotRun } else { Answer::Yes })
}

fn rows<'a>(host: &'a HostHistory, selection: &Selection) -> Vec<Row<'a>> {
    let generations = &host.history.generations;
    let row = |(index, generation): (usize, &'a Generation)| {
        let before = index.checked_sub(1).map(|earlier| &generations[earlier]);
        let gone = before
            .into_iter()
            .flat_map(|before| before.servers.keys())
            .filter(|name| !generation.servers.contains_key(*name));
        let marked = generation.servers.iter().filter_map(|(name, server)| {
            match before.and_then(|before| Some((before.servers.get(name)?, before))) {
                None => Some(('+', name)),
                Some((old, before)) => {
                    (old != server || before.stamps.get(name) != generation.stamps.get(name)).then_some(('~', name))
                }
            }
        });
        let marked = marked.chain(gone.map(|name| ('-', name))).filter(|(_, name)| selection.has_name(name));
        let changes: Vec<String> = marked.map(|(mark, name)| format!("{mark}{name}")).collect();
        let is_current = index + 1 == generations.len();
        (selection.names.is_empty() || !changes.is_empty()).then_some(Row {
            host: &host.session.target.name,
            generation,
            is_current,
            changes,
        })
    };
    generations.iter().enumerate().filter_map(row).collect()
}

impl Row<'_> {
    fn cells(&self) -> Vec<String> {
        let (run, number) = (&self.generation.run, self.generation.number);
        let commit = run
            .commit
            .as_ref()
            .map_or("-".into(), |commit| format!("{commit:.8}{}", if run.is_dirty { "+edits" } else { "" }));
        let number = if self.is_current { paint(GOOD, format_args!("{number}*")) } else { number.to_string() };
        let [id, user, commit, command] = [&run.id, &run.user, &commit, &run.command].map(|text| printable(text));
        vec![id, self.host.into(), number, output::utc(run.time), user, commit, command, self.changes.join(" ")]
    }

    fn json(&self) -> serde_json::Value {
        let run = &self.generation.run;
        json!({
            "run": run.id,
            "host": self.host,
            "generation": self.generation.number,
            "current": self.is_current,
            "time": output::utc(run.time).replace(' ', "T") + "Z",
            "user": run.user,
            "commit": run.commit,
            "dirty": run.is_dirty,
            "command": run.command,
            "servers": self.generation.servers.keys().collect::<Vec<_>>(),
        })
    }
}
