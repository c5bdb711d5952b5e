//! What a profile `replaces`: someone else's unit, or a container.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::systemd::{Systemd, UnitInfo};
use super::this_host::ThisHost;
use crate::config::{Engine, replaced_container};
use crate::host::engine;
use crate::host::probe::port::Listener;
use crate::host::probe::process::Process;

pub enum Replaced<'a> {
    Unit(&'a Systemd, &'a str),
    Container(Engine, Box<InspectedContainer>),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct InspectedContainer {
    id: String,
    state: RunState,
    host_config: HostConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RunState {
    running: bool,
    restarting: bool,
    /// Of its first process.
    pid: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HostConfig {
    auto_remove: bool,
    network_mode: String,
    restart_policy: RestartPolicy,
    port_bindings: Option<BTreeMap<String, Option<Vec<PortBinding>>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RestartPolicy {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PortBinding {
    host_port: String,
}

fn inspect(engine: Engine, container: &str) -> Result<InspectedContainer> {
    let listed: Vec<_> = serde_json::from_str(&engine::ask(engine, &["container", "inspect", container])?)?;
    listed.into_iter().next().context("there is no such container")
}

impl<'a> Replaced<'a> {
    /// `None` for a container that no engine has, and for a unit where there is no systemd.
    pub fn find(host: &'a ThisHost, name: &'a str) -> Option<Replaced<'a>> {
        let Some(container) = replaced_container(name) else {
            return Some(Replaced::Unit(host.systemd.as_ref()?, name));
        };
        let of_engine = |engine| Some(Replaced::Container(engine, inspect(engine, container).ok()?.into()));
        [Engine::Docker, Engine::Podman].into_iter().find_map(of_engine)
    }

    /// A container counts as enabled if it would be started at boot although it was stopped.
    pub fn info(&self) -> Result<UnitInfo> {
        match self {
            Replaced::Unit(systemd, unit) => systemd.info(unit),
            Replaced::Container(engine, container) => {
                let InspectedContainer { id, state, host_config } = inspect(*engine, &container.id)?;
                Ok(UnitInfo {
                    file: id,
                    is_active: state.running,
                    is_between_starts: state.restarting,
                    is_enabled: host_config.restart_policy.name == "always",
                    ..UnitInfo::default()
                })
            }
        }
    }

    /// Whether stopping it would delete it, so that nothing could bring it back.
    pub fn is_lost_when_stopped(&self) -> bool {
        matches!(self, Replaced::Container(_, container) if container.host_config.auto_remove)
    }

    pub fn has(&self, process: &Process) -> bool {
        match self {
            Replaced::Unit(_, unit) => process.is_in_unit(unit),
            // Podman can run one without a control group of its own.
            Replaced::Container(_, it) => process.is_in_container(&it.id) || process.pid == it.state.pid,
        }
    }

    /// A container's port is held by a helper of its engine's, which only root can look into.
    pub fn holds(&self, listener: &Listener, port: u16) -> bool {
        let owner = listener.owner();
        let is_published = |config: &HostConfig| {
            let mut bindings = config.port_bindings.iter().flat_map(BTreeMap::values).flatten().flatten();
            bindings.any(|binding| binding.host_port == port.to_string())
                || (owner.is_none() && config.network_mode == "host")
        };
        owner.as_ref().is_some_and(|process| self.has(process))
            || matches!(self, Replaced::Container(_, it) if it.state.running && is_published(&it.host_config))
    }

    pub fn retire(&self, disables: bool) -> Result<()> {
        match self {
            Replaced::Unit(systemd, unit) => systemd.retire(unit, disables),
            Replaced::Container(engine, container) => {
                if disables && container.host_config.restart_policy.name == "always" {
                    let cure = "it would be started again at boot; create it anew with `--restart unless-stopped`";
                    engine::ask(*engine, &["update", "--restart=no", &container.id]).context(cure)?;
                }
                engine::ask(*engine, &["stop", &container.id]).map(drop)
            }
        }
    }

    pub fn enable(&self) -> Result<()> {
        match self {
            Replaced::Unit(systemd, unit) => systemd.enable(unit),
            Replaced::Container(_, container) if container.host_config.restart_policy.name == "always" => Ok(()),
            Replaced::Container(engine, it) => engine::ask(*engine, &["update", "--restart=always", &it.id]).map(drop),
        }
    }

    /// It returns before the server in it is up.
    pub fn start(&self) -> Result<()> {
        match self {
            Replaced::Unit(systemd, unit) => systemd.queue_start(unit),
            Replaced::Container(engine, container) => engine::ask(*engine, &["start", &container.id]).map(drop),
        }
    }
}
