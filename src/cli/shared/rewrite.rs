//! Draws what `--write` changes in a profile's file.

use crate::cli::output::{self, BOLD, paint};
use crate::ops::fit::rewrite::Rewrite;

/// The file's name and the lines that change, styled. It is empty if none do.
pub fn diff(rewrite: &Rewrite) -> String {
    let [old, new] = [rewrite.old_text(), rewrite.new_text()].map(|text| text.trim_end().to_owned() + "\n");
    if old == new { String::new() } else { format!("{}\n{}", paint(BOLD, &rewrite.file), output::diff(&old, &new)) }
}
