use std::io::{ErrorKind, Write};
use std::time::UNIX_EPOCH;

use anstyle::Style;
use anyhow::{Result, anyhow};
use serde_json::json;

use super::hosts::{self, Hosts, Visit};
use super::output::{self, BAD, DIM, Format, NOTE, WARN, paint};
use super::selection::Selection;
use super::{Answer, Globals};
use crate::base::machine::unix_time;
use crate::deploy::{LogLine, LogQuery, Message, Request};
use crate::ops::rollout;
use crate::ops::rollout::{Presence, Session, Target};

const DEFAULT_LINES: usize = 200;

/// Show servers' logs, merged in order of time
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet logs moe --follow
  fleet logs moe small --since 10m
  fleet logs --host den -n 50")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Go on printing new lines
    #[arg(short, long)]
    follow: bool,
    /// Start at this age, such as 10m, or at this time in UTC, such as "2026-12-25 09:30:00"
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<u64>,
    /// The most earlier lines to show [default: 200, or all with --since]
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<usize>,
    /// JSON is one object a line
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let hosts = Hosts::load(globals)?;
    let limit = args.lines.or(args.since.is_none().then_some(DEFAULT_LINES));
    let (mut sources, unreachable) = sources(&hosts, &args.selection).await?;
    let read = async |(session, servers): &mut Source| {
        let target = session.target.clone();
        let query = LogQuery {
            site: target.site.clone(),
            servers: servers.clone(),
            lines: limit,
            since: args.since,
            follow: args.follow,
        };
        hosts::on(&target, backlog(session, query)).await
    };
    let (backlogs, unread) = hosts::reached(rollout::for_each(&mut sources, read).await);
    let mut lines: Vec<(String, LogLine)> = backlogs.concat();
    lines.sort_by_key(|(_, line)| line.time_us);
    let width = sources.iter().flat_map(|(_, servers)| servers).map(String::len).max().unwrap_or(0);
    let print = |host: &str, line: &LogLine| print_line(host, line, args.format, width);
    let shown = &lines[lines.len().saturating_sub(limit.unwrap_or(usize::MAX))..];
    let mut result = shown.iter().try_for_each(|(host, line)| print(host, line)).map_err(Into::into);
    if args.follow && result.is_ok() && unread == 0 {
        result = futures_util::future::try_join_all(sources.iter_mut().map(|(session, _)| follow(session, &print)))
            .await
            .map(drop);
    }
    match result {
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) =>
        {
            Err(error)
        }
        _ => Ok(if unreachable + unread > 0 { Answer::CouldNotRun } else { Answer::Yes }),
    }
}

/// A host, and the servers to read there.
type Source = (Session, Vec<String>);

/// A named profile need not be deployed: the log of an apply that was undone is the one most wanted.
async fn sources(hosts: &Hosts, selection: &Selection) -> Result<(Vec<Source>, usize)> {
    let declared = |target: &Target| {
        hosts
            .profiles_on(target)
            .map(|profile| profile.name.clone())
            .filter(|name| selection.names.contains(name))
            .collect::<Vec<_>>()
    };
    let mut targets = hosts.targets(selection)?;
    if !selection.names.is_empty()
        && targets.iter().map(|target| declared(target).len()).sum::<usize>() == selection.names.len()
    {
        targets.retain(|target| !declared(target).is_empty());
        let open = async |target: &Target| {
            Ok((hosts::on(target, Session::open(target, Presence::IfDeployed)).await?, declared(target)))
        };
        let (mut sources, unreachable) = hosts::reached(rollout::for_each(&targets, open).await);
        sources.retain(|(session, _): &Source| session.has_agent);
        return Ok((sources, unreachable));
    }
    let (visits, unreachable) = hosts.visit(selection).await?;
    let source = |visit: Visit| {
        Some(visit.chosen(selection)).filter(|names| !names.is_empty()).map(|names| (visit.session, names))
    };
    Ok((visits.into_iter().filter_map(source).collect(), unreachable))
}

async fn backlog(session: &mut Session, query: LogQuery) -> Result<Vec<(String, LogLine)>> {
    session.send(&Request::Logs(query)).await?;
    let mut lines = Vec::new();
    while let Message::<()>::Log(line) = session.receive().await? {
        lines.push((session.target.name.clone(), line));
    }
    Ok(lines)
}

async fn follow(session: &mut Session, print: &dyn Fn(&str, &LogLine) -> std::io::Result<()>) -> Result<()> {
    let host = session.target.name.clone();
    while let Message::<()>::Log(line) = session.receive().await.map_err(|error| anyhow!("{host}: {error:#}"))? {
        print(&host, &line)?;
    }
    Ok(())
}

fn print_line(host: &str, line: &LogLine, format: Format, name_width: usize) -> std::io::Result<()> {
    let time = output::utc(line.time_us / 1_000_000);
    if format == Format::Json {
        let time = format!("{}.{:06}Z", time.replace(' ', "T"), line.time_us % 1_000_000);
        return writeln!(
            std::io::stdout(),
            "{}",
            json!({"time": time, "host": host, "name": line.server, "priority": line.priority, "text": line.text})
        );
    }
    writeln!(anstream::stdout(), "{} {}", paint(DIM, time), prefixed(line, name_width))
}

pub fn prefixed(line: &LogLine, name_width: usize) -> String {
    let style = match line.priority {
        0..=3 => BAD,
        4 => WARN,
        _ => Style::new(),
    };
    format!("{} {}", paint(NOTE, format_args!("{:name_width$} |", line.server)), paint(style, &line.text))
}

/// Seconds since 1970.
fn parse_since(text: &str) -> Result<u64, &'static str> {
    if let Ok(age) = humantime::parse_duration(text.trim_start_matches('-').trim_end_matches(" ago")) {
        return Ok(unix_time().saturating_sub(age.as_secs()));
    }
    let time = ["", ":00", " 00:00:00"]
        .into_iter()
        .find_map(|rest| humantime::parse_rfc3339_weak(&format!("{text}{rest}")).ok());
    let since = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since.map(|since| since.as_secs()).ok_or("write an age such as 10m, or a time such as \"2026-12-25 09:30:00\"")
}
