use anyhow::Result;
use clap_complete::Shell;

use super::output;
use crate::ops::Answer;

/// Print a shell's completions for fleet
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fleet completions bash > ~/.local/share/bash-completion/completions/fleet
  fleet completions fish > ~/.config/fish/completions/fleet.fish")]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args) -> Result<Answer> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::definition(), "fleet", &mut script);
    output::print_exact(String::from_utf8_lossy(&script))?;
    Ok(Answer::Yes)
}
