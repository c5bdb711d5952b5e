//! Gets an agent running on a host that may have nothing but sshd and a shell.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;

use super::target::Target;
use crate::base::machine::{expand_home, own_home};
use crate::config::Manager;
use crate::deploy::{VERSION, binary_id};

pub const HELLO: &str = "fleet-host ";
/// Before the bytes of an upload that have arrived.
pub const RECEIVED: &str = "fleet-received ";

/// What a host says it has when it bears a fleet's marks, and that fleet's binary is gone or does not run.
pub const LOST: &str = "lost";

/// Takes the state folder, the manager, `INSTALL` and the fleet's name. It says what the host has, reads the size and
/// id of a binary to install (0 for none), and becomes the agent. It has no single quote, so any login shell passes it
/// on whole.
const SCRIPT: &str = r#"
    d=$1; case $d in "~"*) d=$HOME${d#"~"};; esac; f=$d/bin/fleet;
    s=; if [ "$2" = system ] && [ "$(id -u)" -ne 0 ]; then s="sudo -n"; fi;
    u=${XDG_CONFIG_HOME:-$HOME/.config}/systemd/user; if [ "$2" = system ]; then u=/etc/systemd/system; fi;
    i=;
    if [ -n "$("$f" --version 2>/dev/null </dev/null)" ]; then if [ -r "$f.id" ]; then read -r i <"$f.id"; fi; i=${i:-unknown};
    elif [ -e "$d/fleet-state.json" ] || grep -qsxF "X-Fleet=$4" "$u"/fleet-*.service "$u/llama-fleet-$4.service"; then i=lost;
    else case $(cat /proc/[0-9]*/cmdline 2>/dev/null | tr "\0" " ") in *"$f supervise "*) i=lost;; esac; fi;
    IDENTITY
    echo "fleet-host $(uname -sm) $i";
    read -r size id || exit 0;
    if [ "$size" -gt 0 ]; then $s sh -c "$3" sh "$f" "$size" "$id" || exit 1; fi;
    exec $s "$f" agent
"#;

/// Only the host knows how much has arrived, since ssh holds megabytes. The binary is run once before it is renamed into place.
const INSTALL: &str = r#"
    umask 022; t=$1.$$;
    while sleep 1 && [ -f "$t" ]; do echo "fleet-received $(wc -c <"$t")"; done 2>/dev/null &
    trap "kill $! 2>/dev/null" EXIT;
    if mkdir -p "${1%/*}" && head -c "$2" >"$t" && [ "$(wc -c <"$t")" -eq "$2" ] && chmod 755 "$t" && "$t" --version >/dev/null;
    then sync "$t" 2>/dev/null; mv -f "$t" "$1" && echo "$3" >"$1.id" || exit 1; sync "$1.id" "${1%/*}" "${1%/*}/.." 2>/dev/null; :;
    else rm -f "$t"; echo "cannot install $1" >&2; exit 1; fi
"#;

/// The operator's arguments come first, since ssh keeps the first value that it is given for an option.
const SSH_OPTIONS: [&str; 7] = [
    "BatchMode=yes",
    "ConnectTimeout=8",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "RequestTTY=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
];

pub fn over_ssh(target: &Target, destination: &str) -> Command {
    let one_line = |script: &str| format!("'{}'", script.split_whitespace().collect::<Vec<_>>().join(" "));
    let state_dir = target.site.state_dir.replace('\'', r"'\''");
    let (manager, fleet) = (target.site.manager.name(), &target.site.fleet);
    let script = SCRIPT.replace("IDENTITY", super::identity::SCRIPT);
    let remote = format!("sh -c {} sh '{state_dir}' {manager} {} {fleet}", one_line(&script), one_line(INSTALL));
    let mut command = Command::new("ssh");
    // Relative paths among the arguments start at the fleet's folder, like all others.
    command.current_dir(&target.folder).args(&target.access.ssh_args);
    command.args(SSH_OPTIONS.iter().flat_map(|option| ["-o", option])).args(["--", destination, &remote]);
    command
}

pub fn on_this_machine(target: &Target) -> Result<Command> {
    ensure!(
        cfg!(target_os = "linux"),
        "it has no `ssh`, and hosts must run Linux; give it `ssh`, or run `fleet init --ssh HOST`"
    );
    let own = own_path()?;
    let needs_sudo = target.site.manager == Manager::System && !nix::unistd::geteuid().is_root();
    let mut command = Command::new(if needs_sudo { Path::new("sudo") } else { &own });
    if needs_sudo {
        command.arg("-n").arg(&own);
    }
    command.arg("agent");
    Ok(command)
}

fn own_path() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find the running fleet binary")
}

pub struct Binary {
    pub id: String,
    pub bytes: Vec<u8>,
}

/// The release has a Linux binary for each of these, which `uname -m` and ELF's header name so.
const PROCESSORS: [(&str, u8); 2] = [("x86_64", 62), ("aarch64", 183)];

/// A release's own, in `lib` beside its `bin`; or else one that the operator has put among their data.
fn shipped_for(machine: &str) -> Result<PathBuf> {
    let own = own_path()?.canonicalize()?;
    let name = format!("llama-fleet/fleet-{VERSION}-{machine}-linux");
    let data =
        std::env::var_os("XDG_DATA_HOME").map_or_else(|| Path::new(&own_home()).join(".local/share"), PathBuf::from);
    let beside = own.ancestors().nth(2).map(|prefix| prefix.join("lib").join(&name));
    if let Some(found) = beside.into_iter().chain([data.join(&name)]).find(|path| path.is_file()) {
        return Ok(found);
    }
    let (own_system, own_machine) = (std::env::consts::OS, std::env::consts::ARCH);
    let cure = match PROCESSORS.iter().any(|(known, _)| *known == machine) {
        true => format!(
            "copy bin/fleet of the release's llama-fleet-{VERSION}-{machine}-unknown-linux-gnu.tar.gz to {}, or name a binary",
            data.join(name).display()
        ),
        false => format!("run `cargo install llama-fleet@{VERSION}` on such a machine, and name that binary"),
    };
    bail!("it is Linux on {machine}, and this fleet is for {own_system} on {own_machine}; {cure} in the host's `agent`")
}

/// The binary for a host whose `uname -sm` is this.
pub fn binary_for(target: &Target, system: &str, machine: &str) -> Result<Arc<Binary>> {
    static READ: Mutex<BTreeMap<PathBuf, Arc<Binary>>> = Mutex::new(BTreeMap::new());
    let path = match &target.access.agent {
        _ if system != "Linux" => bail!("it runs {system}, and hosts must run Linux"),
        Some(path) => target.folder.join(expand_home(path, &own_home())),
        None if cfg!(target_os = "linux") && std::env::consts::ARCH == machine => own_path()?,
        None => shipped_for(machine)?,
    };
    let mut read = READ.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(binary) = read.get(&path) {
        return Ok(binary.clone());
    }
    let bytes = crate::base::files::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let processor =
        PROCESSORS.iter().find(|(_, number)| bytes.starts_with(b"\x7fELF") && bytes.get(18) == Some(number));
    if let Some((built_for, _)) = processor.filter(|(built_for, _)| *built_for != machine) {
        bail!("{} is for {built_for}, and the host is {machine}; name the right binary", path.display());
    }
    Ok(read.entry(path).or_insert(Arc::new(Binary { id: binary_id(&bytes), bytes })).clone())
}
