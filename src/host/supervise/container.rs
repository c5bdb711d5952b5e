//! A server in a container. Its process is the engine's child and not ours, so it takes more to find it and to end it.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use itertools::Itertools;
use tokio::task::spawn_blocking;

use super::prepare::Prepared;
use crate::config::Engine;
use crate::config::facts::Image;
use crate::deploy::container::ImageRun;
use crate::deploy::{Launch, short_hash};
use crate::host::engine;
use crate::host::probe::process::Process;
use crate::llama::{Backend, FileRole, Meaning, argv, shard_paths};

const CUDA_CARDS: &str = "CUDA_VISIBLE_DEVICES";

pub struct ServingContainer {
    engine: Engine,
    name: String,
    /// Removes the container once its input closes, which our death does too.
    guard: tokio::process::Child,
}

impl ServingContainer {
    /// Returns it with the command that runs it, and that command's variables.
    pub async fn arrange(
        launch: &Launch,
        image: &Image,
        prepared: &Prepared,
        run_dir: &Path,
    ) -> Result<(ServingContainer, Vec<String>, BTreeMap<String, String>)> {
        let (engine, owner) = (image.engine, run_dir.display().to_string());
        let swept = owner.clone();
        // An engine that does not answer says so again when it is told to run.
        let _ = spawn_blocking(move || engine::remove_all_of(engine, &swept)).await;
        // Each start has a name of its own, so that a late guard cannot remove its successor.
        let name =
            format!("fleet-{}-{:.8}", launch.name, short_hash(format!("{owner}{:?}", std::time::SystemTime::now())));
        let mut command = tokio::process::Command::new("/proc/self/exe");
        command.args(["guard-container", engine.name(), &name]).process_group(0).stdin(Stdio::piped());
        let guard = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().context("cannot start a process")?;

        let is_secret = |name: &String| launch.env_file.iter().any(|(secret, _)| secret == name);
        let (secrets, mut plain): (BTreeMap<_, _>, BTreeMap<_, _>) =
            prepared.env.clone().into_iter().partition(|it| is_secret(&it.0));
        let visible = plain.get(CUDA_CARDS).cloned().unwrap_or_default();
        let cards = Vec::from_iter(visible.split(',').filter(|card| !card.is_empty()));
        if let Ok(indices @ [_, ..]) =
            cards.iter().map(|card| card.parse()).collect::<Result<Vec<usize>, _>>().as_deref()
        {
            // Inside, they are numbered without the cards that it lacks.
            let place = |index| indices.iter().filter(|other| *other < index).count();
            plain.insert(CUDA_CARDS.into(), indices.iter().map(place).join(","));
        }
        let backend = Backend::named(&launch.backend).filter(|_| !launch.gpus.is_empty()).unwrap_or(Backend::Cpu);
        let env = plain.iter().map(|(name, value)| (name.as_str(), Some(value.as_str())));
        let mut mounts = mounts(argv::split_program(&prepared.argv).1);
        mounts.extend(super::kernel_cache::folder(launch, run_dir).map(|folder| (folder.display().to_string(), true)));
        let run = ImageRun {
            image,
            argv: &prepared.argv,
            supervised: Some((&name, &owner)),
            account: engine::account(),
            cards: engine::card_access(backend, &cards),
            limits: &launch.limits,
            mounts,
            env: env.chain(secrets.keys().map(|name| (name.as_str(), None))).collect(),
        };
        let command = [vec![engine.name().into()], run.args()].concat();
        Ok((ServingContainer { engine, name, guard }, command, secrets))
    }

    /// It waits for as long as the container has not started.
    pub async fn server(&self) -> Process {
        loop {
            let (engine, name) = (self.engine, self.name.clone());
            if let Ok(Some(process)) = spawn_blocking(move || Process::find(engine::pid_of(engine, &name)?)).await {
                return process;
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }

    pub async fn remove(mut self) {
        let _ = self.guard.wait().await;
    }
}

/// The guard's side.
pub fn guard(engine: Engine, name: &str) -> Result<()> {
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    engine::remove(engine, name)
}

/// Each file that the arguments name, and whether the server writes there. A fork's own flag may name one too.
fn mounts(args: &[String]) -> Vec<(String, bool)> {
    let arguments = argv::parse(args, None);
    let mut mounts = Vec::new();
    for (_, role, path) in argv::settings(&arguments).files() {
        let paths = if role == FileRole::Gguf { shard_paths(path) } else { vec![path.into()] };
        mounts.extend(paths.into_iter().map(|path| (path, role == FileRole::Output)));
    }
    let others = arguments.iter().filter(|it| it.meaning == Meaning::Other).flat_map(|it| &args[it.words.clone()]);
    mounts.extend(
        others.filter(|word| word.starts_with('/') && Path::new(word).is_file()).map(|path| (path.clone(), false)),
    );
    mounts
}
