//! One fleet on this host, and the few things that are done to its servers, with systemd or without.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::detached;
use super::records::{Pending, Record, Records};
use super::renames::Renames;
use super::supervisors::{self, is_supervised};
use super::systemd::Systemd;
use crate::base::files;
use crate::base::files::PUBLIC;
use crate::base::machine::{expand_home, own_home};
use crate::config::{CardOrder, Manager, Site};
use crate::deploy::{Generation, Layout, Pins, ServerPins, ServerSpec, State, Status, unit_name};
use crate::host::probe::gpus::{Driver, LiveGpu};
use crate::host::probe::process::{Process, boot_id};

/// Beyond the drain: the unit's own allowance, and as much again for systemd to report.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

pub struct ThisHost {
    pub site: Site,
    pub home: String,
    pub layout: Layout,
    pub records: Records,
    /// As it was when this was opened.
    pub state: State,
    pub generation: Option<Generation>,
    /// What is wrong with its record, as far as that has been looked into.
    pub damage: Vec<String>,
    pub renames: Renames,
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

pub fn is_damaged(path: &Path) -> String {
    format!("{} is {}", path.display(), if path.exists() { "damaged" } else { "missing" })
}

impl ThisHost {
    /// What is deployed is handled by the manager that it was deployed under, whatever the site now says.
    pub fn open(site: Site) -> Result<ThisHost> {
        let home = home_for(site.manager);
        let layout = Layout::new(expand_home(&site.state_dir, &home));
        let records = Records::new(layout.clone());
        let (Record { mut state, generation }, damaged) = records.record(&site)?;
        let damage = damaged.iter().map(|path| is_damaged(path)).collect();
        if state.generation == 0 {
            state.manager = site.manager;
        }
        let site = Site { manager: state.manager, ..site };
        let (systemd, renames) = (Systemd::of(&site, &home), Renames::of(&layout));
        Ok(ThisHost {
            site,
            home,
            layout,
            records,
            state,
            generation,
            damage,
            renames,
            systemd,
            ties_supervisors: false,
        })
    }

    pub fn servers(&self) -> impl Iterator<Item = (&String, &ServerSpec)> {
        self.generation.iter().flat_map(|generation| &generation.servers)
    }

    /// The change that has neither committed nor been undone, unless what it would be undone to is lost.
    pub fn pending(&self) -> Option<Pending> {
        self.records.pending(&self.state).filter(|_| self.generation.is_some() || self.state.generation == 0)
    }

    /// As the lock has them, or else as they were deployed.
    fn card_order(&self) -> CardOrder {
        let deployed = self.generation.as_ref().map(|generation| generation.pins.card_order());
        self.site.card_order.or(deployed).unwrap_or_default()
    }

    pub fn driver(&self) -> Driver {
        Driver::load(self.card_order())
    }

    pub fn pins(&self, gpus: &[LiveGpu]) -> Pins {
        Pins {
            home: self.home.clone(),
            cards: gpus.iter().map(|live| live.gpu.uuid.clone()).collect(),
            addresses: gpus.iter().map(|live| live.address.clone()).collect(),
            order: (!gpus.is_empty()).then(|| self.card_order()),
        }
    }

    pub fn should_run(&self, name: &str, server: &ServerSpec) -> bool {
        server.is_running && !self.state.held.contains(name)
    }

    pub fn run_dir(&self, name: &str) -> PathBuf {
        self.systemd.as_ref().map_or_else(|| self.layout.run_dir(name), |systemd| systemd.run_dir(name))
    }

    /// The last that its supervisor wrote since this machine started, even if that supervisor has gone.
    pub fn last_status(&self, name: &str) -> Option<Status> {
        self.status_of(&self.renames.process_of(name))
    }

    /// The same, by the name of the process.
    pub fn status_of(&self, process: &str) -> Option<Status> {
        let status: Status = files::read_json(&self.run_dir(process).join(Status::FILE_NAME)).ok()??;
        // systemd's runtime folders do not outlast a boot, and in a container a hardened unit may see another boot id.
        (self.systemd.is_some() || status.supervisor.boot == boot_id()).then_some(status)
    }

    /// The status of a server whose supervisor is alive.
    pub fn live_status(&self, name: &str) -> Option<Status> {
        self.last_status(name).filter(is_supervised)
    }

    /// Writes all that a server needs to start. What is already right is not written again.
    pub fn install(&self, name: &str, server: &ServerSpec, pins: &Pins) -> Result<()> {
        self.renames.borrower_of(name).map_or(Ok(()), |borrower| self.stop(&borrower))?;
        for (path, bytes) in self.files_of(name, server, pins) {
            files::ensure(&path, &bytes, PUBLIC)?;
        }
        match self.systemd.as_ref().zip(server.unit.as_ref()) {
            Some((systemd, unit)) => systemd.write_unit(&unit_name(name), unit),
            None => Ok(()),
        }
    }

    /// What a server needs in the state folder.
    pub fn files_of(&self, name: &str, server: &ServerSpec, pins: &Pins) -> Vec<(PathBuf, Vec<u8>)> {
        let shipped = server.files.iter().map(|(path, text)| (self.layout.shipped().join(path), text.clone().into()));
        let pins = ServerPins { host: pins.clone(), kept: server.kept().cloned() };
        shipped.chain([(self.layout.pins(name), serde_json::to_vec(&pins).unwrap_or_default())]).collect()
    }

    /// Its log stays, since that may be what explains a failure. So does all that a renamed server still runs under.
    pub fn uninstall(&self, name: &str) -> Result<()> {
        if self.renames.borrower_of(name).is_some() {
            return Ok(());
        }
        self.rescue_events(name);
        match &self.systemd {
            Some(systemd) => systemd.remove_server(name)?,
            None => files::remove(&self.run_dir(name))?,
        }
        files::remove(&self.layout.pins(name))
    }

    /// Starts a supervisor under the name that the launch has, and returns at once.
    pub fn launch(&self, server: &ServerSpec) -> Result<Launching> {
        let name = &server.launch.name;
        files::remove(&self.run_dir(name).join(Status::FILE_NAME))?;
        Ok(match &self.systemd {
            Some(systemd) => Launching::Unit(systemd.begin_start(&unit_name(name))?),
            None => Launching::Detached(detached::spawn(&self.layout, &server.launch, self.ties_supervisors)?),
        })
    }

    /// Returns once the server has drained and its memory is free. A renamed one leaves its old name behind.
    pub fn stop(&self, name: &str) -> Result<()> {
        let process = self.renames.process_of(name);
        self.stop_process(&process)?;
        if process != name {
            self.renames.set(name, name)?;
            self.uninstall(&process)?;
        }
        Ok(())
    }

    pub fn stop_process(&self, process: &str) -> Result<()> {
        let mut running = supervisors::of(&self.site);
        running.retain(|(_, launch)| launch.name == process);
        match &self.systemd {
            Some(systemd) => {
                let drain = running.first().map_or(Duration::ZERO, |(_, launch)| launch.time_to_stop());
                systemd.stop(&unit_name(process), drain + STOP_TIMEOUT)
            }
            None => {
                running.iter().try_for_each(|(supervisor, launch)| detached::stop(supervisor, launch.time_to_stop()))
            }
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
