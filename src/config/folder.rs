//! Finds a fleet's folder and reads its files.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::{Fault, FleetFiles, Problem, Source, Span};
use crate::base::text;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The folder that was named, or else `./fleet`, `.`, or the same in a parent.
pub fn find(named: Option<&Path>) -> Result<PathBuf> {
    let here = std::env::current_dir().context("cannot tell the current folder")?;
    let Some(named) = named else {
        let mut candidates = here.ancestors().flat_map(|folder| [folder.join("fleet"), folder.to_owned()]);
        return candidates.find(|folder| fleet_file(folder).is_some()).with_context(|| {
            format!(
                "there is no fleet.yaml in ./fleet, in {} or above it; `fleet init` or `fleet import` makes one, and \
                 `--fleet DIR` names one elsewhere",
                here.display()
            )
        });
    };
    let parent = named.parent().filter(|_| named.is_file()).map(|parent| here.join(parent));
    let mut candidates = [Some(named.to_owned()), Some(named.join("fleet")), parent].into_iter().flatten();
    match candidates.find(|folder| fleet_file(folder).is_some()) {
        Some(folder) => folder.canonicalize().with_context(|| format!("cannot open {}", folder.display())),
        None => bail!(
            "there is no fleet.yaml in {}; `--fleet` and FLEET_DIR name the folder that holds it",
            named.display()
        ),
    }
}

fn fleet_file(folder: &Path) -> Option<PathBuf> {
    ["fleet.yaml", "fleet.yml"].into_iter().map(|name| folder.join(name)).find(|path| path.exists() && !path.is_dir())
}

/// `fleet.yaml` alone, for commands that must work while the profiles are broken.
pub fn read_hosts(folder: &Path) -> Result<FleetFiles> {
    let path = fleet_file(folder).unwrap_or_else(|| folder.join("fleet.yaml"));
    let text = text::read(&path, MAX_FILE_BYTES).with_context(|| format!("cannot read {}", shown(&path)))?;
    let fleet = Source::new(shown(&path), text);
    Ok(FleetFiles {
        folder: folder.into(),
        fleet,
        profiles: Vec::new(),
        overrides: Vec::new(),
        unreadable: Vec::new(),
        strays: Vec::new(),
    })
}

pub fn read(folder: &Path) -> Result<FleetFiles> {
    let mut files = read_hosts(folder)?;
    for (name, path) in profile_paths(&folder.join("profiles"))? {
        let source = read_profile(&path, &mut files.unreadable)?;
        files.profiles.push((name, source));
    }
    files.strays = strays(folder);
    Ok(files)
}

/// A file that is there but is not text is a finding, so that the other files are still checked.
fn read_profile(path: &Path, unreadable: &mut Vec<Problem>) -> Result<Arc<Source>> {
    match text::read(path, MAX_FILE_BYTES) {
        Ok(text) => Ok(Source::new(shown(path), text)),
        Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::FileTooLarge) => {
            let source = Source::new(shown(path), "");
            let help = "a profile is a small YAML file in UTF-8; move anything else out of `profiles/`";
            let message = format!("cannot read this file: {error}");
            unreadable.push(Problem::new(Fault::Syntax, &Span::start_of(&source), message, help));
            Ok(source)
        }
        Err(error) => Err(error).with_context(|| format!("cannot read {}", shown(path))),
    }
}

/// For each subfolder of `profiles/` that holds YAML, its first such file. One whose name starts with `_` or `.` is
/// put aside on purpose.
fn strays(folder: &Path) -> Vec<String> {
    let is_aside = |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['_', '.']));
    let subfolders = subfolders(&folder.join("profiles")).into_iter().filter(|path| !is_aside(path));
    subfolders.filter_map(|subfolder| first_yaml(&subfolder)).map(|path| shown(&path)).collect()
}

fn first_yaml(folder: &Path) -> Option<PathBuf> {
    let own = profile_paths(folder).ok()?.into_iter().next().map(|(_, path)| path);
    // A link could lead back up.
    own.or_else(|| subfolders(folder).iter().filter(|path| !path.is_symlink()).find_map(|path| first_yaml(path)))
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let others = entries.filter(|entry| !entry.file_type().is_ok_and(|kind| kind.is_file()));
    let mut paths = Vec::from_iter(others.map(|entry| entry.path()).filter(|path| path.is_dir()));
    paths.sort();
    paths
}

fn profile_paths(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = match std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot list {}", shown(folder)))?,
    };
    let profile = |path: PathBuf| {
        let is_yaml = ["yaml", "yml"].contains(&path.extension()?.to_ascii_lowercase().to_str()?);
        let name = path.file_stem()?.to_string_lossy().into_owned();
        // Editors and macOS leave hidden files beside the real ones.
        (is_yaml && !name.starts_with('.') && !path.is_dir()).then_some((name, path))
    };
    let mut paths: Vec<_> = entries.into_iter().filter_map(|entry| profile(entry.path())).collect();
    paths.sort();
    Ok(paths)
}

/// A path as the user would type it here.
pub fn shown(path: &Path) -> String {
    let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok().map(Path::to_owned));
    relative.filter(|path| !path.as_os_str().is_empty()).as_deref().unwrap_or(path).display().to_string()
}
