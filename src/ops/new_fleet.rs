//! What `init` and `import` both do: find a new fleet's folder, write its files, and say what to run next.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;

use super::schema;
use crate::base::{SavedAs, files, line_ending};
use crate::check::lint::schema::SchemaKind;
use crate::config::folder::shown;
use crate::config::{Lock, folder};
use crate::import::layout::schema_folder;

/// The folder that was named, or `./fleet`. It must hold no fleet yet.
pub fn folder(named: Option<&Path>) -> Result<PathBuf> {
    if let Ok(existing) = folder::find(Some(named.unwrap_or(".".as_ref()))) {
        bail!(
            "the folder {} already holds a fleet, so nothing was written; `fleet init --ssh HOST` adds a machine to it, or name another folder with `--fleet DIR`",
            shown(&existing)
        );
    }
    let folder: PathBuf = std::path::absolute(named.unwrap_or("fleet".as_ref()))?.components().collect();
    let cure = "name a folder with `--fleet DIR`";
    ensure!(!folder.is_file(), "{} is a file, and cannot hold a fleet; {cure}", shown(&folder));
    let lock = Lock::path(&folder);
    ensure!(!lock.exists(), "{} is left from another fleet; restore its fleet.yaml, or delete it", shown(&lock));
    Ok(folder)
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct NextStep {
    pub command: String,
    #[serde(skip)]
    pub purpose: &'static str,
}

impl NextStep {
    /// A command of ours, which must find this fleet. `named` is the folder that `--fleet` gave.
    pub(super) fn fleet(verb: &str, purpose: &'static str, folder: &Path, named: Option<&Path>) -> NextStep {
        let folder = shown(folder);
        let mut command = format!("fleet {verb}");
        if named.is_some() && !["fleet", "."].contains(&folder.as_str()) {
            command += &format!(" --fleet {}", shlex::try_quote(&folder).unwrap_or_default());
        }
        NextStep { command, purpose }
    }
}

/// Writes these files, of which `fleet.yaml` is the first, and any missing schema. If one exists, it writes none.
pub fn write(folder: &Path, texts: &[(PathBuf, String)]) -> Result<()> {
    if let Some((path, _)) = texts.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let cure = "move it, or name another folder with `--fleet DIR`";
        bail!("{} is in the way, so nothing was written; {cure}", shown(path));
    }
    // fleet.yaml goes last, so that a folder is never taken for a fleet while it is half written.
    texts.iter().rev().try_for_each(|(path, text)| files::create(path, text.as_bytes(), files::PUBLIC))?;
    let schemas = folder.join(schema_folder(folder));
    for document in SchemaKind::ALL.into_iter().filter(|document| !schemas.join(document.file_name()).exists()) {
        schema::write(document, &schemas)?;
    }
    Ok(())
}

/// Changes a file that a person wrote. It keeps its encoding, line endings and permissions, and a link stays a link.
pub fn rewrite(file: &str, text: &str) -> Result<()> {
    let write = || {
        let path = fs::canonicalize(file)?;
        let (saved_as, old) = SavedAs::decode(&fs::read(&path)?).map_err(|cause| anyhow!(cause))?;
        let bytes = saved_as.encode(&text.replace('\n', line_ending(&old)));
        files::write_durably(&path, &bytes, fs::metadata(&path)?.permissions().mode())
    };
    write().with_context(|| format!("cannot add to {file}"))
}
