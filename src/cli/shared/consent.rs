//! Asks before a change.

use std::io::IsTerminal;

use anyhow::{Result, bail};

use crate::cli::output;

pub fn confirm(question: &str, is_granted: bool) -> Result<bool> {
    if is_granted {
        return Ok(true);
    } else if !std::io::stdin().is_terminal() {
        bail!("there is no terminal to ask on, so nothing was changed; pass `--yes`");
    }
    output::prompt(format_args!("{question} [y/N] "));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    let is_yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    if !is_yes {
        output::progress("Nothing was changed.");
    }
    Ok(is_yes)
}
