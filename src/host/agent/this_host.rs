//! One fleet on this host, and the few things that are done to its servers, with systemd or without.

use std::path::PathBuf;

use anyhow::Result;

use super::detached::{self, is_supervised};
use super::store::Store;
use super::systemd::Systemd;
use crate::base::files;
use crate::base::files::PUBLIC;
use crate::base::machine::{expand_home, own_home};
use crate::config::{Manager, Site};
use crate::deploy::{Generation, History, Layout, Pins, STATE_FORMAT, ServerSpec, State, Status, unit_name};
use crate::host::probe::gpus::LiveGpu;
use crate::host::probe::process::{Process, boot_id};

pub struct ThisHost {
    pub site: Site,
    pub home: String,
    pub layout: Layout,
    pub store: Store,
    /// As it was when this was opened.
    pub state: State,
    pub systemd: Option<Systemd>,
    /// Whether supervisors that we start should end when we do.
    pub ties_supervisors: bool,
}

/// What `~` means: under `sudo`, still the home of the account that logged in.
pub fn home_for(manager: Manager) -> String {
    let name = std::env::var("SUDO_USER").ok().filter(|_| manager == Manager::System);
    let user = name.and_then(|name| nix::unistd::User::from_name(&name).ok()?);
    user.map_or_else(own_home, |user| user.dir.display().to_string())
}

impl ThisHost {
    /// What is deployed is handled by the manager that it was deployed under, whatever the site now says.
    pub fn open(site: Site) -> Result<ThisHost> {
        let home = home_for(site.manager);
        let layout = Layout::new(expand_home(&site.state_dir, &home));
        let store = Store::new(layout.clone());
        let mut state = store.state(&site)?.unwrap_or_else(|| State {
            format: STATE_FORMAT,
            fleet: site.fleet.clone(),
            manager: site.manager,
            serial: 0,
            generation: 0,
            held: Default::default(),
            retired: Default::default(),
        });
        if state.generation == 0 {
            state.manager = site.manager;
        }
        let site = Site { manager: state.manager, ..site };
        Ok(ThisHost { systemd: Systemd::of(&site, &home), site, home, layout, store, state, ties_supervisors: false })
    }

    pub fn generation(&self) -> Result<Option<Generation>> {
        self.store.generation(self.state.generation)
    }

    pub fn history(&self) -> Result<History> {
        self.store.history(&self.state)
    }

    pub fn pins(&self, gpus: &[LiveGpu]) -> Pins {
        Pins { home: self.home.clone(), cards: gpus.iter().map(|live| live.gpu.uuid.clone()).collect() }
    }

    pub fn should_run(&self, name: &str, server: &ServerSpec) -> bool {
        server.is_running && !self.state.held.contains(name)
    }

    fn run_dir(&self, name: &str) -> PathBuf {
        self.systemd.as_ref().map_or_else(|| self.layout.run_dir(name), |systemd| systemd.run_dir(name))
    }

    /// The last that its supervisor wrote since this machine started, even if that supervisor has gone.
    pub fn last_status(&self, name: &str) -> Option<Status> {
        let status: Status = files::read_json(&self.run_dir(name).join(Status::FILE_NAME)).ok()??;
        // systemd's runtime folders do not outlast a boot, and in a container a hardened unit may see another boot id.
        (self.systemd.is_some() || status.supervisor.boot == boot_id()).then_some(status)
    }

    /// The status of a server whose supervisor is alive.
    pub fn live_status(&self, name: &str) -> Option<Status> {
        self.last_status(name).filter(is_supervised)
    }

    /// Writes all that a server needs to start. What is already right is not written again.
    pub fn install(&self, name: &str, server: &ServerSpec, pins: &Pins) -> Result<()> {
        for (path, text) in &server.files {
            files::ensure(&self.layout.shipped().join(path), text.as_bytes(), PUBLIC)?;
        }
        files::ensure(&self.layout.pins(name), &serde_json::to_vec(pins)?, PUBLIC)?;
        match self.systemd.as_ref().zip(server.unit.as_ref()) {
            Some((systemd, unit)) => systemd.write_unit(&unit_name(name), unit),
            None => Ok(()),
        }
    }

    /// Its log stays, since that may be what explains a failure.
    pub fn uninstall(&self, name: &str) -> Result<()> {
        match &self.systemd {
            Some(systemd) => systemd.remove_server(name)?,
            None => files::remove(&self.run_dir(name))?,
        }
        files::remove(&self.layout.pins(name))
    }

    /// Starts a supervisor, and returns at once.
    pub fn launch(&self, name: &str, server: &ServerSpec) -> Result<Launching> {
        files::remove(&self.run_dir(name).join(Status::FILE_NAME))?;
        Ok(match &self.systemd {
            Some(systemd) => Launching::Unit(systemd.begin_start(&unit_name(name))?),
            None => Launching::Detached(detached::spawn(&self.layout, &server.launch, self.ties_supervisors)?),
        })
    }

    /// Returns once the server has drained and its memory is free.
    pub fn stop(&self, name: &str) -> Result<()> {
        match &self.systemd {
            Some(systemd) => systemd.stop(&unit_name(name)),
            None => self.live_status(name).map_or(Ok(()), |status| detached::stop(&status)),
        }
    }

    /// Installs the unit that starts the servers at boot, or removes it.
    pub fn set_boot_unit(&self, unit: Option<&str>) -> Result<()> {
        self.systemd.as_ref().map_or(Ok(()), |systemd| systemd.set_boot_unit(&self.site, unit))
    }
}

pub enum Launching {
    /// The `systemctl start` that waits for it.
    Unit(std::process::Child),
    Detached(u32),
}

impl Launching {
    /// Whether there is nothing more to wait for: the unit has started or failed, or the supervisor has ended.
    pub fn is_over(&mut self) -> bool {
        match self {
            Launching::Unit(systemctl) => !matches!(systemctl.try_wait(), Ok(None)),
            Launching::Detached(pid) => Process::find(*pid).is_none(),
        }
    }
}
