use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Answer;
use super::output::{self, BOLD, Format, paint};
use crate::base::text::closest;
use crate::check::lint::Rule;
use crate::check::lint::format::page;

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
    match (args.rule.as_deref().map(find).transpose()?, args.format) {
        (Some(rule), Format::Json) => output::print_json(&as_json(rule))?,
        (None, Format::Json) => output::print_json(&json!({"rules": Rule::all().map(as_json).collect::<Value>()}))?,
        (Some(rule), Format::Text) => {
            let page: String = page::plain(rule).lines().map(wrapped).collect();
            output::print(format_args!("{}\n\n{page}", paint(BOLD, rule.id)))?;
        }
        (None, Format::Text) => {
            let row = |rule: &Rule| vec![paint(BOLD, rule.id), rule.severity.name().into(), rule.summary.into()];
            output::print(output::table(&Rule::all().map(row).collect::<Vec<_>>(), &[]))?;
        }
    }
    Ok(Answer::Yes)
}

fn find(written: &str) -> Result<&'static Rule> {
    let id = written.to_ascii_lowercase().replace('_', "-");
    Rule::find(&id).with_context(|| match closest(&id, Rule::all().map(|rule| rule.id)) {
        Some(near) => format!("there is no rule `{written}`; did you mean `{near}`?"),
        None => format!("there is no rule `{written}`; `fleet explain` lists them"),
    })
}

fn as_json(rule: &Rule) -> Value {
    let Rule { id, severity, summary, why, bad, good, can_be_allowed, .. } = rule;
    json!({"id": id, "severity": severity, "summary": summary, "why": why, "bad": bad, "good": good, "can_be_allowed": can_be_allowed})
}

/// An indented line is an example, and stays as it is.
fn wrapped(line: &str) -> String {
    if line.is_empty() || line.starts_with(' ') { format!("{line}\n") } else { output::wrap(line, output::width(), 0) }
}
