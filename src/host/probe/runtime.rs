//! Learns what a runtime accepts, from its binary or from its saved `--help`.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::base::{process, text};
use crate::llama::Build;

/// A GPU build starts its driver before it prints anything, which can take a while on a cold machine.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_HELP_BYTES: u64 = 4 << 20;

pub fn read_help_file(path: &Path) -> Result<Build> {
    let read = || Ok::<_, anyhow::Error>(Build::from_help(&text::read(path, MAX_HELP_BYTES)?)?);
    read().with_context(|| {
        format!("cannot use {}, which should hold the output of `llama-server --help`", path.display())
    })
}

pub fn ask_binary(bin: &Path, env: &BTreeMap<String, String>) -> Result<Build> {
    let ask = || Ok::<_, anyhow::Error>(Build::from_help(&run(bin, "--help", env)?)?);
    ask().with_context(|| format!("cannot ask {} for its flags", bin.display()))
}

/// Reads either kind of file, telling a program from saved text by its first bytes.
pub fn read_binary_or_help_file(path: &Path) -> Result<Build> {
    if path.metadata().is_ok_and(|found| found.file_type().is_fifo()) {
        return Ok(Build::from_help(&text::read_argument(path, MAX_HELP_BYTES)?)?);
    }
    let mut start = Vec::new();
    let is_text = std::fs::File::open(path).and_then(|file| file.take(4).read_to_end(&mut start)).is_ok()
        && !(start.starts_with(b"\x7fELF") || start.starts_with(b"#!") || start.starts_with(b"\xcf\xfa"));
    if is_text { read_help_file(path) } else { ask_binary(path, &BTreeMap::new()) }
}

/// Runs the binary with one flag, and returns all that it printed.
pub fn run(bin: &Path, flag: &str, env: &BTreeMap<String, String>) -> Result<String> {
    let mut command = Command::new(bin);
    // A stale variable stops llama-server before it reads its flags.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"LLAMA_")) {
        command.env_remove(name);
    }
    command.arg(flag).envs(env.iter().filter(|(name, _)| !name.starts_with("LLAMA_")));
    let output = process::output_within(&mut command, TIMEOUT, MAX_HELP_BYTES)?;
    let output = output.with_context(|| format!("`{flag}` gave no answer in {} s", TIMEOUT.as_secs()))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if !output.status.success() {
        let last_words = stderr.trim().lines().last().or(stdout.trim().lines().last());
        bail!("`{flag}` ended with {}: {}", output.status, last_words.unwrap_or("it printed nothing"));
    }
    Ok(format!("{stderr}{stdout}"))
}
