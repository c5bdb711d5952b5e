//! Tells replaced files by size, time and inode. Weights are never hashed.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::base::machine::{LIBRARY_PATH, expand_home, expand_variable};
use crate::deploy::{Input, KeptCopy, Launch, ServerSpec, Stamp, Stamps};

/// A rebuild may change these and leave the small `llama-server` itself as it was.
const LIBRARIES: [&str; 3] = ["libllama", "libggml", "libmtmd"];

pub fn of_file(path: &Path) -> Option<Stamp> {
    let found = std::fs::metadata(path).ok()?;
    let modified_ns = found.mtime().saturating_mul(1_000_000_000).saturating_add(found.mtime_nsec());
    Some(Stamp { size: found.len(), modified_ns, inode: found.ino() })
}

/// Files that are missing are left out. A `bin` that has a copy counts as it was when that was made.
pub fn of_server(server: &ServerSpec, home: &str) -> Stamps {
    let stamp = |input: &Input| Some((input.path.clone(), of_file(expand_home(&input.path, home).as_ref())?));
    let mut stamps = Stamps::from_iter(server.inputs.iter().filter_map(stamp));
    let launch = &server.launch;
    if server.pin().is_some() {
        // An entry of the store never changes, even when it has been fetched or built again.
        stamps.entry(launch.program().into()).and_modify(|stamp| *stamp = Stamp { size: 0, modified_ns: 0, inode: 0 });
        return stamps;
    }
    let mut of_build = usable(server.kept()).map_or_else(|| of_bin(launch, home), |kept| kept.stamps.clone());
    let program = of_build.remove(&expand_home(launch.program(), home));
    stamps.extend(program.map(|stamp| (launch.program().to_owned(), stamp)));
    stamps.extend(of_build);
    stamps
}

/// The program that a launch names and its libraries, as they are now.
pub fn of_bin(launch: &Launch, home: &str) -> Stamps {
    let env = launch.env.iter().map(|(name, value)| (name.clone(), expand_variable(name, value, home)));
    of_program(&expand_home(launch.program(), home), &env.collect())
}

pub fn usable(kept: Option<&KeptCopy>) -> Option<&KeptCopy> {
    kept.filter(|kept| Path::new(&kept.program).is_file())
}

/// Whether a file of this name is one of llama.cpp's own libraries.
pub fn is_own_library(name: &str) -> bool {
    LIBRARIES.iter().any(|start| name.starts_with(start))
}

/// A binary and its libraries, given the variables that it runs with.
pub fn of_program(program: &str, env: &BTreeMap<String, String>) -> Stamps {
    let mut stamps = of_libraries(program, env.get(LIBRARY_PATH).map(String::as_str));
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
    let is_library = |name: &str| name.ends_with(".so") && is_own_library(name);
    let libraries = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_library));
    libraries.filter_map(|entry| Some((entry.path().display().to_string(), of_file(&entry.path())?))).collect()
}
