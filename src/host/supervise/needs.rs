//! Looks for what a server lacks, before it is started and found to.

use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::prepare::{Prepared, copy_to_run, pins, secret_path};
use crate::base::machine::expand_home;
use crate::deploy::{Launch, Layout, Need};
use crate::host::probe::port::{Port, Reuse};
use crate::llama::gguf::shard_paths;
use crate::llama::{FileRole, Settings};

/// The ids that systemd gives to the accounts of `DynamicUser=`.
const DYNAMIC_ACCOUNTS: RangeInclusive<u32> = 61_184..=65_519;

/// `awaited` is what it was last found to lack.
pub fn first_unmet(launch: &Launch, layout: &Layout, awaited: Option<Need>) -> Option<Need> {
    let settings = launch.settings();
    // Any other trouble with a file does not pass by itself, and the server will name it.
    let is_missing = |path: &PathBuf| path.metadata().is_err_and(|error| error.kind() != ErrorKind::PermissionDenied);
    if let Some(path) = files(launch, &settings, layout).into_iter().find(is_missing) {
        return Some(Need::File(path.display().to_string()));
    }
    let port = (!launch.is_private).then(|| Port::of(&settings))?;
    if port.try_binding(Reuse::AddressAndPort).is_err_and(|error| error.kind() == ErrorKind::AddrNotAvailable) {
        return Some(Need::Address(port.bind));
    }
    // Older builds would share it in silence.
    if let Some(listener) = port.listeners().first() {
        return Some(Need::Port { port: port.number, holder: listener.owner_in_words() });
    }
    // Only a failed start shows whether these are in this build's way.
    awaited.filter(|need| matches!(need, Need::ClosedConnections(_)) && port.is_closed_to(Reuse::Neither))
}

fn files(launch: &Launch, settings: &Settings, layout: &Layout) -> Vec<PathBuf> {
    let written = pins(launch, layout);
    let (pins, is_on_host) = (written.host.clone(), launch.image.is_none() && copy_to_run(launch, &written).is_none());
    let on_host = |path: &String| PathBuf::from(expand_home(path, &pins.home));
    let mut files =
        Vec::from_iter(launch.argv.first().filter(|program| is_on_host && program.contains('/')).map(on_host));
    for (key, role, path) in settings.files() {
        match role {
            FileRole::Gguf => files.extend(shard_paths(path).iter().map(on_host)),
            FileRole::Secret => files.push(secret_path(key.name(), path, &pins)),
            FileRole::Output => {}
            _ => files.push(on_host(&path.into())),
        }
    }
    files.extend(launch.env_file.iter().map(|(name, path)| secret_path(name, path, &pins)));
    files
}

/// With `--reuse-port`, a newer build can follow an older one on a port at once, and be followed by one. But any older
/// build of the same account could then share its port, so it is on only where needed, or where the account is its own.
pub fn reuse_port_if_useful(prepared: &mut Prepared) {
    if DYNAMIC_ACCOUNTS.contains(&nix::unistd::geteuid().as_raw()) || prepared.port.is_closed_to(Reuse::Address) {
        // As a variable, since a build that lacks the flag ignores that.
        prepared.env.insert("LLAMA_ARG_REUSE_PORT".into(), "1".into());
    }
}
