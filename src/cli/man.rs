use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Answer, output};
use crate::files;

/// Write the man pages: one for fleet, and one for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet man --out ~/.local/share/man/man1")]
pub struct Args {
    /// The folder to write them in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(Args { out }: Args) -> Result<Answer> {
    let write = || files::create_folder(&out).and_then(|()| clap_mangen::generate_to(super::definition(), &out));
    write().with_context(|| format!("cannot write in {}", out.display()))?;
    output::progress(format_args!("wrote the man pages in {}", out.display()));
    Ok(Answer::Yes)
}
