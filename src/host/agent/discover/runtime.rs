//! Finds a llama-server that runs, its back end, and the libraries that it needs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{PROGRAM, search, with_tilde};
use crate::base::machine::{LIBRARY_PATH, expand_home};
use crate::config::facts::Inventory;
use crate::deploy::{DiscoveryQuery, FoundRuntime, RuntimeQuery};
use crate::host::probe;
use crate::host::probe::runtime::Program;
use crate::llama::Backend;

type Env = BTreeMap<String, String>;

/// The first that sees a card or, failing that, the first that runs. Its facts go in the inventory.
pub fn find(
    query: &DiscoveryQuery,
    has_cards: bool,
    home: &str,
    inventory: &mut Inventory,
) -> Result<Option<FoundRuntime>> {
    let (mut best, mut failures) = (None, BTreeMap::new());
    let programs = search::programs(query.bin.as_ref().map(|path| expand_home(path, home)).as_deref(), home);
    for (path, env) in programs.iter().flat_map(|path| attempts(path, &query.env).map(move |env| (path, env))) {
        let mut found = FoundRuntime { bin: with_tilde(path, home), backend: Backend::Cpu, env };
        let (mut program, _) = Program::of(&question(&found), home)?;
        // A unit has none of this shell's variables.
        program.env.entry(LIBRARY_PATH.into()).or_default();
        match program.backends() {
            Ok(backends) => {
                found.backend = backends.first().copied().unwrap_or(Backend::Cpu);
                let sees_cards = found.backend != Backend::Cpu;
                if best.is_none() || sees_cards {
                    best = Some(found);
                }
                if sees_cards || !has_cards {
                    break;
                }
            }
            Err(error) => drop(failures.insert(found.bin, failure(path, &error))),
        }
    }
    match &best {
        Some(found) => probe::read_runtime(inventory, &found.bin, &question(found), home),
        None => inventory.failures.extend(failures),
    }
    match &query.bin {
        Some(named) if inventory.facts.runtimes.is_empty() => match inventory.failures.values().next() {
            Some(cause) if cause.contains(LIBRARY_PATH) => bail!("{cause}"),
            Some(cause) => bail!("{cause}; `--bin` takes the path of {PROGRAM}"),
            None => bail!("there is no {named}; `--bin` takes the path of {PROGRAM}, or of its folder"),
        },
        _ => Ok(best.filter(|_| !inventory.facts.runtimes.is_empty())),
    }
}

fn question(found: &FoundRuntime) -> RuntimeQuery {
    RuntimeQuery {
        bin: found.bin.clone(),
        backend: found.backend.name().into(),
        env: found.env.clone(),
        ..RuntimeQuery::default()
    }
}

fn failure(path: &Path, error: &anyhow::Error) -> String {
    let cause = format!("{} does not run: {error:#}", path.display());
    let lacks_library = cause.contains("error while loading shared libraries");
    if lacks_library { format!("{cause}; name its folder with `--env {LIBRARY_PATH}=DIR`") } else { cause }
}

/// The variables that were given. Unless they have a library path: with none, this shell's, the build's own, and both.
fn attempts(program: &Path, given: &Env) -> impl Iterator<Item = Env> {
    let inherited = std::env::var_os(LIBRARY_PATH).unwrap_or_default();
    // A relative folder would mean another one in a unit.
    let inherited: Vec<PathBuf> =
        std::env::split_paths(&inherited).filter_map(|folder| std::path::absolute(folder).ok()).collect();
    let real = program.canonicalize().unwrap_or_default();
    let prefix = real.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    let installed = prefix.into_iter().flat_map(|prefix| ["lib", "lib64"].map(|name| prefix.join(name)));
    let own: Vec<PathBuf> = real.parent().map(Path::to_owned).into_iter().chain(installed).collect();
    let own: Vec<PathBuf> = own.into_iter().filter(|folder| folder.is_dir()).collect();

    let mut paths = vec![String::new()];
    if !given.contains_key(LIBRARY_PATH) {
        let joined = |folders| std::env::join_paths(folders).ok()?.into_string().ok();
        paths.extend([inherited.clone(), own.clone(), [own, inherited].concat()].into_iter().filter_map(joined));
        paths.dedup();
    }
    paths.into_iter().map(|path| {
        let library_path = (!path.is_empty()).then(|| (LIBRARY_PATH.to_owned(), path));
        given.clone().into_iter().chain(library_path).collect()
    })
}
