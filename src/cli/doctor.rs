use anyhow::Result;

use super::arguments::{Globals, SelectionArgs};
use super::output::{self, BAD, BOLD, Format, GOOD, paint};
use super::terminal::Terminal;
use crate::base::text::{count, printable};
use crate::ops::Answer;
use crate::ops::doctor::{DoctorReport, HostCheckup, doctor};

/// Check that each host is ready to serve, and say how to fix what is not
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet doctor
  fleet doctor --host den")]
pub struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Answer> {
    let report = doctor(&globals.scope(&args.selection), &Terminal::default()).await?;
    match args.format {
        Format::Json => output::print_json(&report)?,
        Format::Text => output::print_unfolded(text(&report))?,
    }
    Ok(report.answer)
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
        let mark = if checkup.ok { paint(GOOD, "  ok") } else { paint(BAD, "  PROBLEM") };
        rows.push(vec![mark, checkup.check.clone(), printable(&checkup.detail)]);
        if let Some(fix) = &checkup.fix {
            rows.push(vec![String::new(), String::new(), format!("fix: {}", printable(fix))]);
        }
    }
    format!("{}\n{}\n", paint(BOLD, &checks[0].host), output::table(&rows, &[]))
}
