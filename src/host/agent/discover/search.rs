//! Where people keep llama-server and their models.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::base::machine::expand_home;
use crate::host::hub::is_first_shard;
use crate::host::probe;
use crate::llama::argv::PROGRAMS;

/// After `PATH`, which a login without a terminal has little of. A `*` ends a folder's name.
const PROGRAM_FOLDERS: [&str; 13] = [
    "~/.local/bin",
    "~/bin",
    "~/llama*/build*/bin",
    "~/*/llama.cpp/build*/bin",
    "~/llama*/bin",
    "~/llama*",
    "~/.nix-profile/bin",
    "/usr/local/bin",
    "/opt/llama*/build*/bin",
    "/opt/llama*/bin",
    "/opt/llama*",
    "/home/linuxbrew/.linuxbrew/bin",
    "/app",
];

const MODEL_FOLDERS: [&str; 13] = [
    "~/models",
    "~/Models",
    "~/gguf*",
    "~/llama.cpp/models",
    "~/.cache/llama.cpp",
    "~/.cache/huggingface/hub",
    "~/.lmstudio/models",
    "/models",
    "/srv/models",
    "/opt/models",
    "/data/models",
    "/mnt/models",
    "/mnt/*/models",
];

/// What moves the caches of llama.cpp and the Hub (`common/hf-cache.cpp`), and their place under it.
const CACHE_VARIABLES: [(&str, &str); 6] = [
    ("LLAMA_CACHE", ""),
    ("HF_HUB_CACHE", ""),
    ("HUGGINGFACE_HUB_CACHE", ""),
    ("HF_HOME", "hub"),
    ("XDG_CACHE_HOME", "huggingface/hub"),
    ("XDG_CACHE_HOME", "llama.cpp"),
];

/// These bound the walk of one folder, which may turn out to be a whole disk.
const MAX_DEPTH: usize = 8;
const MAX_ENTRIES: usize = 100_000;

/// Each file once. `named` may be the program, its folder, or a name on `PATH`.
pub fn programs(named: Option<&str>, home: &str) -> Vec<PathBuf> {
    let on_path: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let mut paths: Vec<PathBuf> = match named {
        Some(path) if path.contains('/') => {
            let inside = ["", "bin", "build/bin"].map(|folder| Path::new(path).join(folder));
            [path.into()].into_iter().chain(in_each(&inside)).collect()
        }
        Some(name) => on_path.iter().map(|folder| folder.join(name)).collect(),
        None => in_each(&[on_path, matching(&PROGRAM_FOLDERS, home)].concat()),
    };
    let mut seen = HashSet::new();
    paths.retain(|path| path.is_absolute() && path.is_file() && seen.insert(path.canonicalize().ok()));
    paths
}

/// The unified program comes after every llama-server, since other projects have one of its name too.
fn in_each(folders: &[PathBuf]) -> Vec<PathBuf> {
    PROGRAMS.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))).collect()
}

/// The GGUF files and first shards in these folders or, with none named, in the usual ones.
pub fn models(named: &[String], home: &str) -> Result<Vec<PathBuf>> {
    let mut roots: Vec<PathBuf> = named.iter().map(|path| expand_home(path, home).into()).collect();
    for root in &roots {
        if root.is_file() {
            probe::read_gguf(root)?;
        } else {
            root.read_dir().with_context(|| format!("cannot look for models in {}", root.display()))?;
        }
    }
    if named.is_empty() {
        let moved =
            CACHE_VARIABLES.iter().filter_map(|(name, rest)| Some(Path::new(&std::env::var_os(name)?).join(rest)));
        roots.extend(matching(&MODEL_FOLDERS, home).into_iter().chain(moved.filter(|path| path.is_absolute())));
    }
    let mut seen = HashSet::new();
    Ok(roots.into_iter().flat_map(|root| walk(root, &mut seen)).collect())
}

/// Nearest first. Links are followed, as the Hub's cache is made of them, and what two paths lead to counts once.
fn walk(root: PathBuf, seen: &mut HashSet<PathBuf>) -> Vec<PathBuf> {
    let (mut found, mut waiting) = (Vec::new(), VecDeque::from([(root, 0)]));
    for _ in 0..MAX_ENTRIES {
        let Some((path, depth)) = waiting.pop_front() else { break };
        let is_model = path.to_str().is_some_and(|path| path.to_lowercase().ends_with(".gguf") && is_first_shard(path));
        // A file that was named is a model under any name, as Ollama's are.
        let is_model = is_model || (depth == 0 && path.is_file());
        let is_folder = path.is_dir() && depth < MAX_DEPTH;
        if !(is_model || is_folder) || !path.canonicalize().is_ok_and(|real| seen.insert(real)) {
            continue;
        }
        if is_folder {
            waiting.extend(visible(&path).into_iter().map(|entry| (entry, depth + 1)));
        } else {
            found.push(path);
        }
    }
    found
}

/// In order, and without the hidden ones.
fn visible(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

fn matching(patterns: &[&str], home: &str) -> Vec<PathBuf> {
    let step = |folders: Vec<PathBuf>, part: &str| match (part, part.strip_suffix('*')) {
        ("~", _) => vec![home.into()],
        (_, None) => folders.iter().map(|folder| folder.join(part)).collect(),
        (_, Some(start)) => {
            let matches =
                |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start));
            folders.iter().flat_map(|folder| visible(folder)).filter(matches).collect()
        }
    };
    patterns.iter().flat_map(|pattern| pattern.split('/').fold(vec![PathBuf::from("/")], step)).collect()
}
