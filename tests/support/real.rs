//! A real llama-server and a real small model, installed in the user's cache on first use.

use std::path::PathBuf;
use std::process::{Command, Stdio};

/// `LLAMA_SERVER`, the one on `PATH`, or conda-forge's build 9222.
pub fn llama_server() -> PathBuf {
    printed_by("get-llama-server", &[])
}

/// conda-forge's CPU build of this number.
pub fn llama_server_build(number: &str) -> PathBuf {
    printed_by("get-llama-server", &[number])
}

/// SmolLM2-135M-Instruct, trained for a context of 8192.
pub fn small_model() -> PathBuf {
    printed_by("get-model", &[])
}

/// One of the other models that `scripts/get-model` names. It lies beside the small one.
pub fn model(name: &str) -> PathBuf {
    printed_by("get-model", &[name])
}

/// A Python that has these packages, each written `NAME==VERSION`.
pub fn python(packages: &[&str]) -> PathBuf {
    printed_by("get-python", packages)
}

fn printed_by(script: &str, args: &[&str]) -> PathBuf {
    let path = super::repository().join("scripts").join(script);
    let output = Command::new(path).args(args).stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "scripts/{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// A program from PATH, or from this Debian package.
pub fn program(package: &str, program: &str) -> PathBuf {
    printed_by("get-program", &[package, program])
}

/// A program from this conda-forge package, which is written `NAME=VERSION`.
pub fn conda_program(package: &str, program: &str) -> PathBuf {
    printed_by("get-conda-program", &[package, program])
}

/// A command line that runs one of the scripts in `tests/page`, or a benchmark's, which drive Chromium.
pub fn browser_script(path: &str) -> [String; 3] {
    let words = [printed_by("get-node", &[]), super::repository().join(path), program("chromium", "chromium")];
    words.map(|word| word.display().to_string())
}
