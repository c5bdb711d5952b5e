//! Tells replaced files by size, time and inode. Weights are never hashed.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::base::machine::{expand_home, expand_variable};
use crate::deploy::{ServerSpec, Stamp, Stamps};

/// A rebuild may change these and leave the small `llama-server` itself as it was.
const LIBRARIES: [&str; 3] = ["libllama", "libggml", "libmtmd"];

pub fn of_file(path: &Path) -> Option<Stamp> {
    let found = std::fs::metadata(path).ok()?;
    let modified_ns = found.mtime().saturating_mul(1_000_000_000).saturating_add(found.mtime_nsec());
    Some(Stamp { size: found.len(), modified_ns, inode: found.ino() })
}

/// Files that are missing are left out.
pub fn of_server(server: &ServerSpec, home: &str) -> Stamps {
    let inputs = server
        .inputs
        .iter()
        .filter_map(|input| Some((input.path.clone(), of_file(expand_home(&input.path, home).as_ref())?)));
    let launch = &server.launch;
    let library_path = launch
        .env
        .iter()
        .find(|(name, _)| name == "LD_LIBRARY_PATH")
        .map(|(name, value)| expand_variable(name, value, home));
    let program = expand_home(launch.argv.first().map_or("", String::as_str), home);
    inputs.chain(of_libraries(&program, library_path.as_deref())).collect()
}

/// A binary and its libraries, given the variables that it runs with.
pub fn of_program(program: &str, env: &BTreeMap<String, String>) -> Stamps {
    let mut stamps = of_libraries(program, env.get("LD_LIBRARY_PATH").map(String::as_str));
    stamps.extend(of_file(program.as_ref()).map(|stamp| (program.into(), stamp)));
    stamps
}

/// llama.cpp's own libraries, where a build or an installation keeps them.
fn of_libraries(program: &str, library_path: Option<&str>) -> Stamps {
    let beside = Path::new(program).canonicalize().ok().and_then(|real| real.parent().map(Path::to_owned));
    let installed =
        beside.iter().flat_map(|bin| ["lib", "lib64"].into_iter().filter_map(|name| Some(bin.parent()?.join(name))));
    let declared =
        library_path.unwrap_or_default().split(':').filter(|folder| folder.starts_with('/')).map(PathBuf::from);
    let folders = beside.iter().cloned().chain(installed).chain(declared);
    let entries = folders.flat_map(|folder| std::fs::read_dir(folder).into_iter().flatten().flatten());
    let is_library = |name: &str| name.ends_with(".so") && LIBRARIES.iter().any(|start| name.starts_with(start));
    let libraries = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_library));
    libraries.filter_map(|entry| Some((entry.path().display().to_string(), of_file(&entry.path())?))).collect()
}
