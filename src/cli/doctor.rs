use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::{self, BAD, BOLD, Format, GOOD, WARN, paint};
use super::terminal::Terminal;
use crate::base::text::{count, printable};
use crate::ops::Answer;
use crate::ops::doctor::{BugReport, DoctorReport, HostCheckup, bug_report, doctor};

/// Check that each host is ready to serve, and say how to fix what is not
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet doctor
  fleet doctor --host den")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Describe the hosts' systems and cards for a bug report, with no name, path or secret
    #[arg(long)]
    report: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    if args.report {
        let report = bug_report(&globals.scope(&args.selection), &Terminal::default()).await?;
        return args.format.print(&report, for_pasting).map(|()| Answer::Yes);
    }
    let report = doctor(&globals.scope(&args.selection), &Terminal::default()).await?;
    match args.format {
        Format::Json => output::print_json(&report)?,
        Format::Text => output::print_unfolded(text(&report))?,
    }
    Ok(report.answer)
}

fn for_pasting(report: &BugReport) -> String {
    let host = |(index, facts): (usize, &Vec<(String, String)>)| {
        let lines: String = facts.iter().map(|(title, value)| format!("  {title}: {}\n", printable(value))).collect();
        format!("host {}\n{lines}", index + 1)
    };
    format!("fleet {}\n{}", report.fleet, report.hosts.iter().enumerate().map(host).collect::<String>())
}

fn text(report: &DoctorReport) -> String {
    let hosts: String = report.checks.chunk_by(|a, b| a.host == b.host).map(host_text).collect();
    match report.checks.iter().filter(|check| !check.checkup.ok).count() {
        0 => format!("{hosts}{}\n", paint(GOOD, "No problems.")),
        problems => format!("{hosts}{}\n", paint(BAD, count(problems, "problem") + ".")),
    }
}

fn host_text(checks: &[HostCheckup]) -> String {
    let mut rows = Vec::new();
    for HostCheckup { checkup, .. } in checks {
        let mark = match (checkup.ok, &checkup.fix) {
            (true, None) => paint(GOOD, "  ok"),
            (true, Some(_)) => paint(WARN, "  warning"),
            (false, _) => paint(BAD, "  PROBLEM"),
        };
        rows.push(vec![mark, checkup.check.clone(), printable(&checkup.detail)]);
        if let Some(fix) = &checkup.fix {
            rows.push(vec![String::new(), String::new(), format!("fix: {}", printable(fix))]);
        }
    }
    format!("{}\n{}\n", paint(BOLD, &checks[0].host), output::table(&rows, &[]))
}
