//! Podman and Docker, through their own commands.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use nix::unistd::{getegid, geteuid};

use crate::base::files;
use crate::base::process::{find_program, own_path, stdout_within};
use crate::config::Engine;
use crate::deploy::container::{CardAccess, OWNER_LABEL};
use crate::llama::Backend;

const TIMEOUT: Duration = Duration::from_secs(60);

pub fn ask(engine: Engine, args: &[&str]) -> Result<String> {
    // Podman would take the supervisor's place in its unit.
    stdout_within(Command::new(engine.name()).args(args).env_remove("NOTIFY_SOCKET"), TIMEOUT)
}

/// The declared engine, or else the one that has the image, or else the usual one. It is known to work for this account.
pub fn choose(declared: Option<Engine>, image: &str) -> Result<Engine> {
    let usual = if geteuid().is_root() { [Engine::Podman, Engine::Docker] } else { [Engine::Docker, Engine::Podman] };
    let candidates = usual.into_iter().filter(|engine| declared.is_none_or(|declared| declared == *engine));
    let installed = Vec::from_iter(candidates.filter(|engine| find_program(engine.name(), &own_path()).is_some()));
    let has_image = |engine: &&Engine| check(**engine).is_ok() && ask(**engine, &["image", "inspect", image]).is_ok();
    let checked = |engine: Engine| check(engine).map(|()| engine);
    match &installed[..] {
        [] => bail!("there is no {} to run the image; install it", declared.map_or("podman or docker", Engine::name)),
        [only] => checked(*only),
        [first, ..] => installed.iter().find(has_image).map_or_else(|| checked(*first), |engine| Ok(*engine)),
    }
}

fn check(engine: Engine) -> Result<()> {
    const CURE: &str = "give the host `systemd: system`, or use Docker's system daemon with `engine: docker`";
    match engine {
        Engine::Podman => ensure!(geteuid().is_root(), "rootless Podman is not supported; {CURE}"),
        Engine::Docker => {
            let options = ask(engine, &["info", "--format={{.ServerVersion}} {{.SecurityOptions}}"]);
            let options = options.ok().filter(|options| !options.starts_with(' '));
            let options =
                options.context("Docker does not answer; start it, and put this account in the group `docker`")?;
            ensure!(!options.contains("rootless"), "rootless Docker is not supported; {CURE}");
            ensure!(!options.contains("userns"), "Docker's `userns-remap` is not supported; use `engine: podman`");
        }
    }
    Ok(())
}

pub fn account() -> (u32, u32) {
    (geteuid().as_raw(), getegid().as_raw())
}

/// `cuda_cards` are UUIDs or indices. Other back ends cannot be given some cards alone, and are confined by a variable.
pub fn card_access(backend: Backend, cuda_cards: &[&str]) -> CardAccess {
    let nvidia = match backend {
        Backend::Cuda => cuda_cards,
        Backend::Vulkan if Path::new("/dev/nvidiactl").exists() => &["all"],
        _ => &[],
    };
    let devices = CardAccess::device_paths(backend).iter().map(Path::new).filter(|path| path.exists());
    let groups = devices.clone().flat_map(files::all_under).filter_map(|path| Some(path.metadata().ok()?.gid()));
    CardAccess {
        nvidia: nvidia.iter().map(|card| card.to_string()).collect(),
        groups: groups.filter(|group| *group != 0).unique().collect(),
        devices: devices.map(|path| path.display().to_string()).collect(),
    }
}

/// The host's id for the first process of a container, once it runs.
pub fn pid_of(engine: Engine, name: &str) -> Option<u32> {
    ask(engine, &["container", "inspect", "--format={{.State.Pid}}", name])
        .ok()?
        .trim()
        .parse()
        .ok()
        .filter(|pid| *pid > 0)
}

/// Kills it first, if need be.
pub fn remove(engine: Engine, container: &str) -> Result<()> {
    let at_once = (engine == Engine::Podman).then_some("--time=0");
    ask(engine, &Vec::from_iter(["rm", "--force", "--volumes"].into_iter().chain(at_once).chain([container]))).map(drop)
}

/// The same for all that the supervisors of one runtime folder have left.
pub fn remove_all_of(engine: Engine, owner: &str) -> Result<()> {
    let listed = ask(engine, &["ps", "--all", "--quiet", &format!("--filter=label={OWNER_LABEL}={owner}")])?;
    listed.lines().try_for_each(|container| remove(engine, container))
}
