use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::Answer;
use super::output::{self, Format};
use crate::base::files;
use crate::check::lint::schema::Document;
use crate::config::facts::json::to_diffable;

/// Print the JSON Schemas, which give an editor completion and hover text
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet schema --out schemas
  fleet schema profile")]
pub struct Args {
    /// Only this one; otherwise both, in one object
    document: Option<Document>,
    /// Write NAME.schema.json in this folder instead
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A schema is JSON either way
    #[arg(long, value_enum, default_value_t, hide = true)]
    format: Format,
}

pub fn run(args: Args) -> Result<Answer> {
    let documents = Document::ALL.into_iter().filter(|document| args.document.is_none_or(|chosen| chosen == *document));
    match (args.out, args.document) {
        (Some(folder), _) => {
            for document in documents {
                output::progress(format_args!("wrote {}", write(document, &folder)?.display()));
            }
        }
        (None, Some(document)) => output::print_exact(to_diffable(&document.schema()))?,
        (None, None) => {
            let both: Value = documents.map(|document| (document.name(), document.schema())).collect();
            output::print_exact(to_diffable(&both))?;
        }
    }
    Ok(Answer::Yes)
}

fn write(document: Document, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(document.file_name());
    files::write(&path, to_diffable(&document.schema()).as_bytes(), files::PUBLIC).map(|()| path)
}

/// From a fleet's folder to its schemas: beside a folder named `fleet`, and inside any other.
fn folder_from(fleet_folder: &Path) -> &'static str {
    if fleet_folder.ends_with("fleet") { "../schemas" } else { "schemas" }
}

/// How a file of this fleet names its schema.
pub fn link(document: Document, fleet_folder: &Path) -> String {
    let up = if document == Document::Profile { "../" } else { "" };
    format!("{up}{}/{}", folder_from(fleet_folder), document.file_name())
}

/// Writes the schemas that `link` names, unless they are there. The fleet's folder must exist.
pub fn provide(fleet_folder: &Path) -> Result<()> {
    let folder = fleet_folder.join(folder_from(fleet_folder));
    let mut missing = Document::ALL.into_iter().filter(|document| !folder.join(document.file_name()).exists());
    missing.try_for_each(|document| write(document, &folder).map(drop))
}
