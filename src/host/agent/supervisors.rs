//! Finds supervisors among the host's processes.

use std::path::PathBuf;

use crate::base::machine::{expand_home, own_home};
use crate::config::{Manager, Site};
use crate::deploy::{Launch, Status, unit_name};
use crate::host::probe::process::Process;

pub fn is_supervised(status: &Status) -> bool {
    Process::is_alive(&status.supervisor)
}

/// A fleet's own, told by their arguments, so that no file is needed.
pub fn of(site: &Site) -> Vec<(Process, Launch)> {
    let supervisor = |process: Process| {
        let launch = Launch::from_args(process.strings("cmdline")?.get(1..)?)?;
        (is_ours(site, &process, &unit_name(&launch.name)) && is_of(site, &launch.state_dir))
            .then_some((process, launch))
    };
    Process::all().filter_map(supervisor).collect()
}

/// The same for the process that holds its gateway's ports.
pub fn keeper_of(site: &Site) -> Option<Process> {
    running(site, "gateway", &site.gateway_unit_name())
}

pub fn recorder_of(site: &Site) -> Option<Process> {
    running(site, "record", &site.recorder_unit_name())
}

fn running(site: &Site, verb: &str, unit: &str) -> Option<Process> {
    Process::all().find(|process| {
        let arguments = process.strings("cmdline").filter(|words| words.get(1).is_some_and(|word| word == verb));
        let names_the_site =
            |words: Vec<String>| words.windows(2).any(|pair| pair[0] == "--state-dir" && is_of(site, &pair[1]));
        arguments.is_some_and(names_the_site) && is_ours(site, process, unit)
    })
}

/// Any account can start a process with such arguments.
fn is_ours(site: &Site, process: &Process, unit: &str) -> bool {
    let is_our_account = process.account() == Some(nix::unistd::geteuid().as_raw());
    match site.manager {
        Manager::None => is_our_account,
        Manager::User => is_our_account && process.is_in_unit(unit),
        Manager::System => process.is_in_unit(unit) && !process.is_in_unit("user.slice"),
    }
}

/// A site may spell out the `~` of its state folder, or not.
pub fn is_of(site: &Site, state_dir: &str) -> bool {
    let [ours, its] = [&site.state_dir, state_dir].map(|path| PathBuf::from(expand_home(path, &own_home())));
    ours == its
}
