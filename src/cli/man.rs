use std::path::{Path, PathBuf};

use anyhow::Result;

use super::output;
use crate::base::files;
use crate::deploy::VERSION;
use crate::ops::Answer;

/// Write the man pages: one for fleet, and one for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet man --out ~/.local/share/man/man1")]
pub struct Args {
    /// The folder to write them in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(Args { out }: Args) -> Result<Answer> {
    let mut fleet = super::definition().disable_help_subcommand(true);
    fleet.build();
    write_pages(&fleet, &out)?;
    output::progress(format_args!("wrote the man pages in {}", out.display()));
    Ok(Answer::Yes)
}

fn write_pages(command: &clap::Command, folder: &Path) -> Result<()> {
    let page = clap_mangen::Man::new(command.clone()).source(format!("fleet {VERSION}"));
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    // Whatever follows the options is put under this one heading, to be filled like prose.
    let roff = String::from_utf8(roff)?.replace(".SH EXTRA\nExamples:\n", ".SH EXAMPLES\n.nf\n");
    files::write(&folder.join(page.get_filename()), roff.as_bytes(), files::PUBLIC)?;
    command.get_subcommands().try_for_each(|command| write_pages(command, folder))
}
