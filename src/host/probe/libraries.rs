//! The shared libraries that a program loads, as the loader finds them.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use itertools::Itertools;

use crate::base::{files, process};
use crate::llama::Backend;

const TIMEOUT: Duration = Duration::from_secs(30);

/// What `ldd` prints. A script or a static program has no libraries.
pub fn listing(file: &Path, env: &BTreeMap<String, String>) -> String {
    // A program that is started finds `$ORIGIN` behind its links, and `ldd` does not.
    let file = file.canonicalize().unwrap_or(file.into());
    let of_loader = env.iter().filter(|(name, _)| name.starts_with("LD_"));
    let output = process::output_within(Command::new("ldd").arg(file).envs(of_loader), TIMEOUT, 1 << 20).ok().flatten();
    output
        .map(|output| String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
        .unwrap_or_default()
}

/// Each library that was found, by the name that it is asked for under.
pub fn of(file: &Path, env: &BTreeMap<String, String>) -> BTreeMap<String, PathBuf> {
    let found = |line: &str| {
        let (name, rest) = line.trim().split_once(" => ")?;
        Some((name.to_owned(), rest.rsplit_once(" (0x")?.0.into())).filter(|_| !name.contains('/'))
    };
    listing(file, env).lines().filter_map(found).collect()
}

/// What a llama-server was built for, by the libraries that it asks for and those beside it. It is not run.
pub fn built_for(program: &Path) -> Option<Backend> {
    let program = program.canonicalize().ok()?;
    let mut start = [0; 4];
    std::fs::File::open(&program)
        .and_then(|mut file| file.read_exact(&mut start))
        .ok()
        .filter(|()| start == *b"\x7fELF")?;
    let folders = [".", "../lib", "../lib64"].map(|folder| program.with_file_name(folder));
    let beside = folders.iter().flat_map(|folder| files::entries(folder));
    let beside = beside
        .filter_map(|path| Some(path.file_name()?.to_str().filter(|name| name.starts_with("libggml-"))?.to_owned()));
    let asked = listing(&program, &BTreeMap::new());
    Backend::of_build(
        &beside.chain(asked.lines().filter_map(|line| line.split_whitespace().next().map(Into::into))).join(" "),
    )
}

/// A sentence, if the loader has said that a build needs a newer system than this.
pub fn outdated_system(said: &str) -> Option<String> {
    let lacking = said.lines().filter_map(|line| line.split_once("version `")?.1.split_once("' not found"));
    let versions = lacking.filter_map(|(symbol, _)| symbol.split_once('_'));
    let numbers = |version: &str| Vec::from_iter(version.split('.').filter_map(|part| part.parse::<u32>().ok()));
    let (library, version) = versions.max_by_key(|(library, version)| (*library == "GLIBC", numbers(version)))?;
    let need = match library {
        "GLIBC" => {
            let own = process::stdout_within(Command::new("getconf").arg("GNU_LIBC_VERSION"), TIMEOUT);
            format!("glibc {version}, and this host has {}", own.as_deref().unwrap_or("an older one").trim())
        }
        _ => format!("a newer library than this host has, for {library}_{version}"),
    };
    Some(format!("it needs {need}; build it here with `source`, or run it with `image`"))
}
