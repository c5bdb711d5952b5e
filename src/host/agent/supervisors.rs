//! Finds supervisors among the host's processes.

use std::path::PathBuf;

use crate::base::machine::{expand_home, own_home};
use crate::config::{Manager, Site};
use crate::deploy::{Launch, Status, unit_name};
use crate::host::probe::process::Process;

pub fn is_supervised(status: &Status) -> bool {
    Process::find(status.supervisor.pid).is_some_and(|process| process.started == status.supervisor.started)
}

/// A fleet's own, told by their arguments, so that no file is needed.
pub fn of(site: &Site) -> Vec<(Process, Launch)> {
    let supervisor = |process: Process| {
        let launch = Launch::from_args(process.strings("cmdline")?.get(1..)?)?;
        // Any account can start a process with such arguments.
        let is_our_account = process.account() == Some(nix::unistd::geteuid().as_raw());
        let is_ours = match site.manager {
            Manager::None => is_our_account,
            Manager::User => is_our_account && process.is_in_unit(&unit_name(&launch.name)),
            Manager::System => process.is_in_unit(&unit_name(&launch.name)) && !process.is_in_unit("user.slice"),
        };
        (is_ours && is_of(site, &launch)).then_some((process, launch))
    };
    Process::all().filter_map(supervisor).collect()
}

/// A site may spell out the `~` of its state folder, or not.
pub fn is_of(site: &Site, launch: &Launch) -> bool {
    let [ours, its] = [&site.state_dir, &launch.state_dir].map(|path| PathBuf::from(expand_home(path, &own_home())));
    ours == its
}
