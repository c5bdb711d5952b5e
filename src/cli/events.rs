//! `fleet events`.

use std::io::Write;

use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::{self, BAD, DIM, Format, GOOD, paint};
use super::terminal::Terminal;
use crate::base::printable;
use crate::deploy::{EventKind, FleetEvent};
use crate::ops::Answer;
use crate::ops::events::{EventsRequest, events};

/// Show what happened on all hosts: crashes with their causes, boots, loads and changes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet events --since yesterday
  fleet events moe --since 03:00
  fleet events --follow --format json")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Go on printing new events
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    since: super::since::Args,
    /// The most earlier events to show [default: 50, or all with --since]
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<usize>,
    /// With --follow, JSON is one event a line
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let request = EventsRequest { scope: globals.scope(&args.selection), since: args.since.since, count: args.count };
    let terminal = Terminal::default();
    let (report, mut follower) = events(&request, &terminal).await?;
    if !args.follow {
        let or_none = |text: String| if text.is_empty() { "No events.\n".into() } else { text };
        return args.format.print(&report, |report| or_none(text(&report.events, 0, true))).map(|()| report.answer);
    }
    let mut events = report.events;
    loop {
        let written = match args.format {
            Format::Text => write!(anstream::stdout(), "{}", text(&events, 0, true)),
            Format::Json => {
                events.iter().try_for_each(|event| writeln!(std::io::stdout(), "{}", serde_json::to_string(event)?))
            }
        };
        // A reader that has gone away, as `head` does, is not an error.
        if written.is_err() {
            return Ok(report.answer);
        }
        events = follower.next(&terminal).await;
    }
}

/// A cause that does not fit beside its event goes under it, and the log's lines are cut to the terminal.
pub fn text(events: &[FleetEvent], indent: usize, has_lines: bool) -> String {
    let cells = |event: &FleetEvent| {
        let style = match event.kind {
            _ if event.trouble => BAD,
            EventKind::Ready | EventKind::Loaded | EventKind::Applied => GOOD,
            _ => DIM,
        };
        let name = if event.name.is_empty() { "-".into() } else { printable(&event.name) };
        vec![paint(DIM, output::utc(&event.time)), event.host.clone(), name, paint(style, event.kind)]
    };
    let table = output::table(&Vec::from_iter(events.iter().map(cells)), &[]);
    let width = output::terminal_width().unwrap_or(usize::MAX);
    let with_cause = |(row, event): (&str, &FleetEvent)| {
        let (row, cause) = (format!("{:indent$}{row}", ""), printable(&event.cause).replace('\n', " "));
        let head = match format!(
            "{row}{:gap$}{cause}",
            "",
            gap = 9usize.saturating_sub(event.kind.to_string().len()).max(2)
        ) {
            _ if cause.is_empty() => format!("{row}\n"),
            whole if output::text_width(&whole) <= width => whole + "\n",
            _ => format!("{row}\n{}", output::wrap(&cause, width, indent + 4)),
        };
        let lines = event.lines.iter().filter(|_| has_lines).map(|line| {
            let clipped: String = printable(line).chars().take(width.saturating_sub(indent + 6)).collect();
            format!("{:indent$}    {}\n", "", paint(DIM, format_args!("| {clipped}")))
        });
        head + &String::from_iter(lines)
    };
    table.lines().zip(events).map(with_cause).collect()
}
