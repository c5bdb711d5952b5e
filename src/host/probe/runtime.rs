//! Learns what a runtime accepts and what was compiled into it, by running it; or from its saved `--help`.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::{libraries, stamps};
use crate::base::machine::{expand_home, expand_variable};
use crate::base::{process, text};
use crate::config::facts::{Image, RuntimeFacts};
use crate::deploy::RuntimeQuery;
use crate::deploy::container::ImageRun;
use crate::host::engine;
use crate::llama::{Backend, Build, Features, argv, log};

/// A GPU build starts its driver before it prints anything, which can take a while on a cold machine.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_HELP_BYTES: u64 = 4 << 20;
const TRIAL_FLAGS: [[&str; 2]; 3] = [["--port", "0"], ["--log-verbosity", "4"], ["--fit", "off"]];
/// As `GGML_VK_MAX_DEVICES`.
const MAX_VULKAN_DEVICES: usize = 16;
/// A login without a terminal often lacks these in its `PATH`.
const OWN_FOLDERS: &str = "~/.local/bin:~/bin";

pub fn read_help_file(path: &Path) -> Result<Build> {
    let read = || Ok::<_, anyhow::Error>(Build::from_help(&text::read(path, MAX_HELP_BYTES)?)?);
    read().with_context(|| {
        format!("cannot use {}, which should hold the output of `llama-server --help`", path.display())
    })
}

/// Reads either kind of file, telling a program from saved text by its first bytes.
pub fn read_binary_or_help_file(path: &Path) -> Result<Build> {
    if path.metadata().is_ok_and(|found| found.file_type().is_fifo()) {
        return Ok(Build::from_help(&text::read_argument(path, MAX_HELP_BYTES)?)?);
    }
    let mut start = Vec::new();
    let is_text = std::fs::File::open(path).and_then(|file| file.take(4).read_to_end(&mut start)).is_ok()
        && !(start.starts_with(b"\x7fELF") || start.starts_with(b"#!") || start.starts_with(b"\xcf\xfa"));
    if is_text { read_help_file(path) } else { Ok(Program::at(path, BTreeMap::new()).flags()?.0) }
}

/// A server's program, with all that it takes to ask it something.
#[derive(Clone)]
pub struct Program {
    pub path: String,
    pub env: BTreeMap<String, String>,
    /// With the back end whose cards it is given.
    pub image: Option<(Image, Backend)>,
}

impl Program {
    pub fn at(path: &Path, env: BTreeMap<String, String>) -> Program {
        Program { path: path.display().to_string(), env, image: None }
    }

    /// Also returns the path, if that is where a bare name was found.
    pub fn of(query: &RuntimeQuery, home: &str) -> Result<(Program, Option<String>)> {
        let (bin, env) = (expand_home(&query.bin, home), expand_variables(&query.env, home));
        let Some(name) = query.bare_name.as_ref().filter(|_| !Path::new(&bin).is_file()) else {
            return Ok((Program::at(bin.as_ref(), env), None));
        };
        let path = env.get("PATH").cloned().unwrap_or_else(process::own_path);
        let folders = expand_variable("PATH", &format!("{path}:{OWN_FOLDERS}"), home);
        let earlier = query.found.as_ref().map(Into::into).filter(|path: &std::path::PathBuf| path.is_file());
        let found = earlier.or_else(|| process::find_program(name, &folders));
        let found = found.with_context(|| format!("there is no {name} in {folders}; write its whole path in `bin`"))?;
        Ok((Program::at(&found, env), Some(found.display().to_string())))
    }

    /// How it ended, and all that it printed. A `file` is one that the arguments name.
    fn output(&self, args: &[&str], file: Option<&str>) -> Result<(ExitStatus, String)> {
        // A stale variable stops llama-server before it reads its flags.
        let env = self.env.iter().filter(|(name, _)| !name.starts_with("LLAMA_"));
        let mut command = Command::new(self.image.as_ref().map_or(&*self.path, |(image, _)| image.engine.name()));
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"LLAMA_")) {
            command.env_remove(name);
        }
        match &self.image {
            None => command.args(args).envs(env),
            Some((image, backend)) => command.args(
                ImageRun {
                    image,
                    argv: &Vec::from_iter([&*self.path].iter().chain(args).map(|word| word.to_string())),
                    supervised: None,
                    account: engine::account(),
                    cards: engine::card_access(*backend, &["all"]),
                    limits: &[],
                    mounts: Vec::from_iter(file.map(|path| (path.into(), false))),
                    env: env.map(|(name, value)| (name.as_str(), Some(value.as_str()))).collect(),
                }
                .args(),
            ),
        };
        let output = process::output_within(&mut command, TIMEOUT, MAX_HELP_BYTES)?;
        let output =
            output.with_context(|| format!("`{}` gave no answer in {} s", args.join(" "), TIMEOUT.as_secs()))?;
        Ok((output.status, String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()))
    }

    fn server_output(&self, is_unified: bool, args: &[&str], file: Option<&str>) -> Result<(ExitStatus, String)> {
        self.output(&[&[argv::SERVE][..usize::from(is_unified)], args].concat(), file)
    }

    /// Also returns whether it is the unified `llama`.
    pub fn flags(&self) -> Result<(Build, bool)> {
        let read = |is_unified| {
            let (status, printed) = self.server_output(is_unified, &["--help"], None)?;
            // A fork's help may end with a failure.
            let build = Build::from_help(&printed);
            let failed =
                |error| if status.success() { anyhow!("{error}") } else { failure("--help", status, &printed) };
            anyhow::Ok((build.map(|build| (build, is_unified)).map_err(failed), printed))
        };
        let ask = || match read(false)? {
            (Err(_), printed) if printed.split_whitespace().any(|word| word == argv::SERVE) => read(true)?.0,
            (read, _) => read,
        };
        ask().with_context(|| format!("cannot ask {} for its flags", self.path))
    }

    pub fn facts(&self) -> Result<RuntimeFacts> {
        let (build, is_unified) = self.flags()?;
        let printed = self.server_output(is_unified, &["--version"], None).unwrap_or_default().1;
        let version = printed.lines().find_map(|line| line.strip_prefix("version: ")).unwrap_or("unknown").into();
        let files = if self.image.is_none() { stamps::of_program(&self.path, &self.env) } else { BTreeMap::new() };
        let bytes = files.values().map(|stamp| stamp.size).sum();
        Ok(RuntimeFacts { version, bytes, is_unified, build: build.into(), found: None, pin: None })
    }

    /// The back ends that it can use a card of. A build that lists no devices is judged by its libraries.
    pub fn backends(&self) -> Result<Vec<Backend>> {
        let (build, is_unified) = self.flags()?;
        if !build.has("--list-devices") {
            return Ok(vec![Backend::of_libraries(&libraries::listing(self.path.as_ref(), &self.env))]);
        }
        let (status, printed) = self.server_output(is_unified, &["--list-devices"], None)?;
        anyhow::ensure!(status.success(), failure("--list-devices", status, &printed));
        Ok(Backend::in_listing(&printed).collect())
    }

    /// Starts it on a trial model of each architecture. It is shown no card, so it takes no running server's memory.
    pub fn add_features(&self, facts: &mut RuntimeFacts, architectures: &[String]) {
        let mut blind = self.clone();
        blind.env.extend(Backend::GPUS.into_iter().flat_map(|backend| backend.confinement(&[])));
        let flags = Vec::from_iter(TRIAL_FLAGS.into_iter().filter(|[flag, _]| facts.build.has(flag)).flatten());
        let try_model = |architecture: &str| blind.try_model(facts.is_unified, architecture, &flags);
        let logs = Vec::from_iter(architectures.iter().map(|name| (name, try_model(name).unwrap_or_default())));
        let known = logs.iter().filter_map(|(name, log)| Some(((*name).clone(), Features::knows_trial_model(log)?)));
        let compiled = Features::of_system_info(logs.first().map_or("", |(_, log)| log));
        std::sync::Arc::make_mut(&mut facts.build).features = Features { architectures: known.collect(), ..compiled };
    }

    /// The PCI address of each of Vulkan's devices, by the loader's own number, until the `wanted` are among them. The
    /// list has integrated GPUs, software renderers and a card again for each driver, and only a load names addresses.
    pub fn vulkan_addresses(&self, is_unified: bool, wanted: &[&str]) -> Vec<String> {
        let (mut found, device) = (Vec::<String>::new(), Backend::Vulkan.device_name(0));
        // An older build has no `--fit`, and a newer one names its devices before that pass.
        let flags = [TRIAL_FLAGS[..2].as_flattened(), &["--device", &device]].concat();
        while found.len() < MAX_VULKAN_DEVICES && !wanted.iter().all(|address| found.iter().any(|it| it == address)) {
            let mut shown_one = self.clone();
            shown_one.env.extend(Backend::Vulkan.confinement(&[found.len().to_string()]));
            let log = shown_one.try_model(is_unified, "llama", &flags).unwrap_or_default();
            let Some((_, address)) = log.lines().find_map(log::used_device) else { break };
            found.push(address.unwrap_or_default());
        }
        found
    }

    fn try_model(&self, is_unified: bool, architecture: &str, flags: &[&str]) -> Result<String> {
        let mut model = tempfile::NamedTempFile::with_suffix(".gguf")?;
        model.write_all(&Features::trial_model(architecture))?;
        let path = model.path().display().to_string();
        let args = [&["--model", &path], flags].concat();
        Features::trial_log(|| Ok(self.server_output(is_unified, &args, Some(&path))?.1))
    }
}

pub fn expand_variables(env: &BTreeMap<String, String>, home: &str) -> BTreeMap<String, String> {
    env.iter().map(|(name, value)| (name.clone(), expand_variable(name, value, home))).collect()
}

fn failure(flag: &str, status: ExitStatus, printed: &str) -> anyhow::Error {
    let last_words = printed.trim().lines().rfind(|line| !line.trim().is_empty() && !line.contains("run --help'"));
    let cause = libraries::outdated_system(printed);
    anyhow!(cause.unwrap_or(format!("`{flag}` ended with {status}: {}", last_words.unwrap_or("it printed nothing"))))
}
