use std::path::PathBuf;

use anyhow::Result;

use super::{Format, output};
use crate::check::lint::schema::SchemaKind;
use crate::ops::{Answer, schema};

/// Print the JSON Schemas, which give an editor completion and hover text
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet schema --out schemas
  fleet schema profile")]
pub struct Args {
    /// Only this one; otherwise both, in one object
    document: Option<SchemaKind>,
    /// Write NAME.schema.json in this folder instead
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A schema is JSON either way
    #[arg(long, value_enum, default_value_t, hide = true)]
    format: Format,
}

pub fn run(args: Args) -> Result<Answer> {
    match (args.out, args.document) {
        (Some(folder), chosen) => {
            for document in chosen.map_or(SchemaKind::ALL.to_vec(), |only| vec![only]) {
                output::progress(format_args!("wrote {}", schema::write(document, &folder)?.display()));
            }
        }
        (None, chosen) => output::print_exact(schema::text(chosen))?,
    }
    Ok(Answer::Yes)
}
