//! What an import reads of this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;

use crate::base::{expand_home, own_home, text};
use crate::config::folder::shown;
use crate::config::{HostFacts, Manager};
use crate::host::{agent, probe};
use crate::import::placing::Controller;
use crate::import::{InputFile, InputFiles};
use crate::llama::{Backend, Build};

const MAX_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 200;
/// What is taken from a folder.
const EXTENSIONS: [&str; 8] = ["env", "sh", "bash", "service", "container", "ini", "yaml", "yml"];

pub struct Disk;

fn local(path: &str) -> PathBuf {
    expand_home(path, &own_home()).into()
}

impl InputFiles for Disk {
    fn is_file(&self, path: &str) -> bool {
        local(path).is_file()
    }

    fn read(&self, path: &str) -> Result<InputFile, String> {
        let text = text::read_argument(&local(path), MAX_BYTES).map_err(|error| error.to_string())?;
        Ok(InputFile { path: path.into(), name: shown(&local(path)), text })
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let entries = local(folder).read_dir().into_iter().flatten().flatten().filter(|entry| entry.path().is_file());
        entries.map(|entry| format!("{folder}/{}", entry.file_name().to_string_lossy())).sorted().collect()
    }
}

impl Controller for Disk {
    fn home(&self) -> String {
        own_home()
    }

    fn which(&self, program: &str) -> Option<String> {
        let folders = std::env::var_os("PATH")?;
        let mut paths = std::env::split_paths(&folders).map(|folder| folder.join(program));
        paths.find(|path| path.is_absolute() && path.is_file()).map(|path| path.display().to_string())
    }

    fn backend_of(&self, program: &str) -> Option<Backend> {
        probe::libraries::built_for(Path::new(program))
    }

    fn usual_manager(&self) -> Manager {
        agent::usual_manager()
    }

    fn hardware(&self) -> HostFacts {
        probe::hardware(crate::config::CardOrder::default())
    }

    fn help_file(&self, path: &Path) -> Option<Build> {
        probe::runtime::read_help_file(path).ok()
    }

    fn contents(&self, path: &Path) -> Option<Vec<u8>> {
        path.symlink_metadata().is_ok().then(|| crate::base::files::read(path).unwrap_or_default())
    }
}

/// Each file once.
pub fn inputs(named: &[PathBuf]) -> Result<Vec<InputFile>> {
    let mut inputs = Vec::new();
    for path in named {
        inputs.extend(read(path).with_context(|| format!("cannot import {}", path.display()))?);
        inputs = inputs.into_iter().unique_by(|input| input.path.clone()).collect();
        ensure!(inputs.len() <= MAX_FILES, "these are more than {MAX_FILES} files; import them in parts");
    }
    Ok(inputs)
}

fn read(path: &Path) -> Result<Vec<InputFile>> {
    if path == Path::new("-") {
        let text = text::read_argument(Path::new("/dev/stdin"), MAX_BYTES)?;
        return Ok(vec![InputFile { path: absolute(Path::new("stdin"))?, name: "stdin".into(), text }]);
    }
    let whole = absolute(path)?;
    let is_wanted = |file: &String| {
        file.rsplit('.').next().is_some_and(|end| EXTENSIONS.contains(&end.to_ascii_lowercase().as_str()))
    };
    let files = if path.is_dir() { Disk.list(&whole).into_iter().filter(is_wanted).collect() } else { vec![whole] };
    ensure!(!files.is_empty(), "it holds no file that ends in .{}; name the files", EXTENSIONS.join(", ."));
    let read = |file: &String| {
        let subject = if path.is_dir() { format!("{}: ", shown(Path::new(file))) } else { String::new() };
        Disk.read(file).map_err(|cause| anyhow!("{subject}{cause}"))
    };
    files.iter().take(MAX_FILES + 1).map(read).collect()
}

/// Its folder is made real. The file is not, since a unit is known by the name of its link.
fn absolute(path: &Path) -> Result<String> {
    let whole = std::path::absolute(path)?;
    let real = match (whole.parent(), whole.file_name()) {
        (Some(folder), Some(name)) => folder.canonicalize()?.join(name),
        _ => whole.canonicalize()?,
    };
    Ok(real.to_string_lossy().into_owned())
}
