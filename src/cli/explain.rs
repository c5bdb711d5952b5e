use anyhow::Result;

use super::{BOLD, Format, output, paint};
use crate::check::lint::Rule;
use crate::check::lint::format::page;
use crate::ops::Answer;
use crate::ops::lint::{ExplainReport, explain};

/// Show what a lint rule finds, why it matters and how to correct it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet explain
  fleet explain flash-attn-pair")]
pub struct Args {
    /// The rule, such as flash-attn-pair; without one, all are listed
    rule: Option<String>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args) -> Result<Answer> {
    match (explain(args.rule.as_deref())?, args.format) {
        (report, Format::Json) => output::print_json(&report)?,
        (ExplainReport::One(rule), Format::Text) => {
            let page: String = page::plain(rule).lines().map(wrapped).collect();
            output::print(format_args!("{}\n\n{page}", paint(BOLD, rule.id)))?;
        }
        (ExplainReport::All { rules }, Format::Text) => {
            let row = |rule: &Rule| vec![paint(BOLD, rule.id), rule.severity.to_string(), rule.summary.into()];
            output::print(output::table(&Vec::from_iter(rules.into_iter().map(row)), &[]))?;
        }
    }
    Ok(Answer::Yes)
}

/// An indented line is an example, and stays as it is.
fn wrapped(line: &str) -> String {
    if line.is_empty() || line.starts_with(' ') { format!("{line}\n") } else { output::wrap(line, output::width(), 0) }
}
