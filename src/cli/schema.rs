use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::Answer;
use super::output::{self, Format};
use crate::facts::json::to_diffable;
use crate::files;
use crate::render::schema::Document;

/// Print the JSON Schemas, which give an editor completion and hover text
#[derive(clap::Args)]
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
                let path = folder.join(document.file_name());
                files::write(&path, to_diffable(&document.schema()).as_bytes(), files::PUBLIC)?;
                output::progress(format_args!("wrote {}", path.display()));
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
