use std::io::Write;

use anstyle::Style;
use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::{self, BAD, DIM, Format, NOTE, WARN, paint};
use super::terminal::Terminal;
use crate::ops::Answer;
use crate::ops::logs::{LogRecord, LogsRequest, logs};

/// Show servers' logs, merged in order of time
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet logs moe --follow
  fleet logs moe small --since 10m
  fleet logs --host den -n 50")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Show the gateways' logs, and no server's
    #[arg(long, conflicts_with = "names")]
    gateway: bool,
    /// Go on printing new lines
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    since: super::since::Args,
    /// The most earlier lines to show [default: 200, or all with --since]
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<usize>,
    /// JSON is one object a line
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let (follow, since, lines, format) = (args.follow, args.since.since, args.lines, args.format);
    let print = |record: LogRecord| match format {
        Format::Json => writeln!(std::io::stdout(), "{}", serde_json::to_string(&record)?),
        Format::Text => {
            let (time, name) =
                (paint(DIM, output::utc(&record.time)), format!("{:1$}", record.name, record.name_width));
            writeln!(anstream::stdout(), "{time} {}", line(&name, record.priority, record.text))
        }
    };
    logs(
        &LogsRequest { scope: globals.scope(&args.selection), follow, since, lines, of_gateways: args.gateway },
        &Terminal::default(),
        &print,
    )
    .await
}

pub fn line(server: &str, priority: u8, text: &str) -> String {
    let style = match priority {
        0..=3 => BAD,
        4 => WARN,
        _ => Style::new(),
    };
    format!("{} {}", paint(NOTE, format_args!("{server} |")), paint(style, text))
}
