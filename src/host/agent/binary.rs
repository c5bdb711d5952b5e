//! Keeps a copy of this program at the stable path that units name.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::base::{files, process};
use crate::deploy::{Layout, binary_id, should_replace};

/// Over SSH the controller has already uploaded it. This is for a host that is the controller's own machine.
pub fn install(layout: &Layout) -> Result<()> {
    let Some((id, bytes)) = replacement(layout)? else { return Ok(()) };
    let path = layout.binary();
    let new = path.with_extension("new");
    files::write_durably(&new, &bytes, 0o755)?;
    ensure!(
        runs(&new),
        "programs cannot run from {}, which may be mounted noexec; choose another `state_dir`",
        layout.root().display()
    );
    std::fs::rename(&new, &path).with_context(|| format!("cannot write {}", path.display()))?;
    files::write_durably(&layout.binary_id(), id.as_bytes(), files::PUBLIC)
}

pub fn is_outdated(layout: &Layout) -> bool {
    replacement(layout).is_ok_and(|found| found.is_some())
}

/// This program's id and bytes, if it should take the installed one's place.
fn replacement(layout: &Layout) -> Result<Option<(String, Vec<u8>)>> {
    let own = std::env::current_exe().context("cannot find the running fleet binary")?;
    if layout.binary().canonicalize().is_ok_and(|installed| installed == own) {
        return Ok(None);
    }
    let bytes = std::fs::read("/proc/self/exe").with_context(|| format!("cannot read {}", own.display()))?;
    let (id, installed) = (binary_id(&bytes), std::fs::read_to_string(layout.binary_id()).unwrap_or_default());
    Ok((!is_whole(layout) || should_replace(installed.trim(), &id)).then_some((id, bytes)))
}

pub fn is_whole(layout: &Layout) -> bool {
    let path = layout.binary();
    path.canonicalize().is_ok_and(|installed| std::env::current_exe().is_ok_and(|own| own == installed) || runs(&path))
}

fn runs(program: &Path) -> bool {
    let output = process::output_within(Command::new(program).arg("--version"), Duration::from_secs(30), 100);
    output.ok().flatten().is_some_and(|output| output.status.success() && !output.stdout.is_empty())
}
