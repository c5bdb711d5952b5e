//! What CMake is told, and how much of a busy machine it may have.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::base::process::{find_program, own_path};
use crate::base::{GIB, files, show_size};
use crate::config::SourceRecipe;
use crate::llama::{Backend, argv};

/// The toolkits install here, and leave `PATH` to each login.
const TOOLKITS: &str = "/usr/local/cuda/bin:/opt/rocm/bin";

type Env = BTreeMap<String, String>;

/// `cards` are the host's architectures.
pub fn options(source: &SourceRecipe, backend: Backend, cards: &BTreeSet<String>) -> Result<Env> {
    let usual = [
        ("CMAKE_BUILD_TYPE", "Release"),
        // So that it finds nothing in the build folder once it is copied.
        ("CMAKE_BUILD_RPATH_USE_ORIGIN", "ON"),
        ("LLAMA_BUILD_TESTS", "OFF"),
        (backend.cmake_option(), "ON"),
    ];
    let mut options = Env::from(usual.map(|(name, value)| (name.into(), value.into())));
    // It would count commits, of which there is one here.
    let number = source.rev.strip_prefix('b').filter(|digits| digits.parse::<u32>().is_ok());
    options.extend(number.map(|number| ("LLAMA_BUILD_NUMBER".into(), number.into())));
    if let Some((option, _)) = backend.card_compiler() {
        let is_known = !cards.is_empty() || source.cmake.contains_key(option);
        ensure!(
            is_known,
            "no driver reports a card to compile for; run `fleet doctor`, or set `{option}` under `cmake`"
        );
        options.insert(option.into(), cards.iter().join(";"));
    }
    options.extend(source.cmake.clone());
    Ok(options)
}

fn search_path(env: &Env) -> String {
    format!("{}:{TOOLKITS}", env.get("PATH").cloned().unwrap_or_else(own_path))
}

/// The programs that a build would need, and the host lacks. `cmake` or `env` may name a compiler.
pub fn missing_tools(source: &SourceRecipe, backend: Backend, env: &Env) -> Vec<&'static str> {
    let is_named =
        |names: [&str; 2]| names.iter().any(|name| env.contains_key(*name) || source.cmake.contains_key(*name));
    let mut tools = vec!["git", "cmake"];
    tools.extend((!env.contains_key("CMAKE_GENERATOR")).then_some("make"));
    tools.extend((!is_named(["CXX", "CMAKE_CXX_COMPILER"])).then_some("c++"));
    tools.extend(
        backend.card_compiler().filter(|_| !is_named(["CUDACXX", "CMAKE_CUDA_COMPILER"])).map(|(_, name)| name),
    );
    tools.extend(
        (backend == Backend::Vulkan && !is_named(["VULKAN_SDK", "Vulkan_GLSLC_EXECUTABLE"])).then_some("glslc"),
    );
    tools.retain(|tool| find_program(tool, &search_path(env)).is_none());
    tools
}

/// How many files to compile at once.
pub fn jobs(backend: Backend, spare_ram: u64, cores: u64) -> Result<u64> {
    let each = if backend == Backend::Cpu { GIB } else { 2 * GIB };
    let (spare, needed) = (show_size(spare_ram), show_size(each));
    ensure!(
        spare_ram >= each,
        "the servers leave {spare} of RAM, and a compiler needs {needed}; stop one, or use `url`"
    );
    Ok((spare_ram / each).min(cores))
}

/// All that it prints goes to this process's own output. Returns the program.
pub fn run(source: &Path, objects: &Path, options: &Env, jobs: u64, env: &Env) -> Result<std::path::PathBuf> {
    let cmake = |stage: &str, args: Vec<String>| {
        let status =
            Command::new("cmake").args(args).envs(env).env("PATH", search_path(env)).env("LC_ALL", "C").status();
        ensure!(status.context("cannot run cmake")?.success(), "{stage} failed");
        Ok(())
    };
    let [from, to] = [source, objects].map(|folder| folder.display().to_string());
    // CMake would remember an option that is no longer given. Objects whose flags are the same are still kept.
    files::remove(&objects.join("CMakeCache.txt"))?;
    let defined = options.iter().map(|(name, value)| format!("-D{name}={value}"));
    cmake("configuring", ["-S", &from, "-B", &to].map(String::from).into_iter().chain(defined).collect())?;
    let target = argv::PROGRAMS[0];
    cmake("compiling", ["--build", &to, "--target", target, "--parallel", &jobs.to_string()].map(String::from).into())?;
    Some(objects.join("bin").join(target)).filter(|path| path.is_file()).context("the build left no bin/llama-server")
}

/// From Make's `[ 42%]` or Ninja's `[12/345]`.
pub fn percent_in(line: &str) -> Option<u64> {
    let mark = line.strip_prefix('[')?.split_once(']')?.0.trim();
    match mark.split_once('/') {
        Some((done, all)) => (100 * done.parse::<u64>().ok()?).checked_div(all.parse().ok()?),
        None => mark.strip_suffix('%')?.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cards_are_filled_in_and_the_operator_has_the_last_word() {
        let given = |backend, cards: &[&str], cmake: &[(&str, &str)]| {
            let cmake = cmake.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
            let source = SourceRecipe { git: String::new(), rev: "b10630".into(), patches: Vec::new(), cmake };
            options(&source, backend, &cards.iter().map(|card| card.to_string()).collect())
        };
        let cuda = given(Backend::Cuda, &["86", "89"], &[("CMAKE_BUILD_TYPE", "Debug")]).unwrap();
        let names = ["GGML_CUDA", "CMAKE_CUDA_ARCHITECTURES", "CMAKE_BUILD_TYPE", "LLAMA_BUILD_NUMBER"];
        assert_eq!(names.map(|name| &*cuda[name]), ["ON", "86;89", "Debug", "10630"]);
        assert_eq!(given(Backend::Rocm, &[], &[("GPU_TARGETS", "gfx906")]).unwrap()["GPU_TARGETS"], "gfx906");
        assert!(given(Backend::Rocm, &[], &[]).unwrap_err().to_string().contains("set `GPU_TARGETS`"));
    }

    #[test]
    fn compilers_stay_within_the_spare_ram() {
        assert_eq!([5, 64].map(|gib| jobs(Backend::Cuda, gib * GIB, 16).unwrap()), [2, 16]);
        assert!(jobs(Backend::Cuda, GIB, 16).is_err());
    }
}
