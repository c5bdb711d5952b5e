use std::io::Write;
use std::time::UNIX_EPOCH;

use anstyle::Style;
use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::{self, BAD, DIM, Format, NOTE, WARN, paint};
use super::terminal::Terminal;
use crate::base::machine::unix_time;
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
    let Args { follow, since, lines, format, .. } = args;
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
