//! Finds what would stop a server from starting, before anything is stopped for it.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{AccessFlags, Group, User, access};

use super::platform::{self, Trouble};
use super::replaced::Replaced;
use super::systemd::Units;
use super::this_host::ThisHost;
use super::{secrets, supervisors};
use crate::base::machine::expand_home;
use crate::base::{address, text};
use crate::config::{Manager, Site};
use crate::deploy::{
    GatewaySpec, Groundwork, Input, InputKind, MAX_SECRET_BYTES, Need, Observed, Obstacle, ServerSpec, unit_name,
};
use crate::host::probe::port::{Listener, Port, Reuse};
use crate::host::probe::process::Process;
use crate::host::probe::stamps;
use crate::llama::http::api_keys;

/// llama-server reads this file, and no flag stops it.
pub const HOST_CONFIG_INI: &str = "/etc/llama.cpp/config.ini";

pub fn find(
    host: &ThisHost,
    observed: &Observed,
    wanted: &BTreeMap<String, ServerSpec>,
    units: &Units,
) -> Vec<Obstacle> {
    let boot = foreign_unit(host, &host.site.boot_unit_name(), units).filter(|_| observed.generation.is_none());
    let mut found =
        Vec::from_iter(boot.map(|(message, _)| Obstacle::new(None, message, "give this fleet another `name`")));
    // What an earlier release deployed on an older systemd goes on, unless it has secrets to hand over.
    let has_secrets = |server: &ServerSpec| server.unit.as_ref().is_some_and(|unit| unit.contains("\nLoadCredential="));
    let asked =
        host.systemd.as_ref().filter(|_| wanted.values().any(|it| observed.generation.is_none() || has_secrets(it)));
    let old = asked.and_then(|systemd| platform::old_systemd(&systemd.version().ok()?));
    found.extend(old.map(|(message, help)| Obstacle::new(None, message, help)));
    for (name, server) in wanted {
        let mut troubles =
            Vec::from_iter(foreign_unit(host, &unit_name(name), units).filter(|_| observed.deployed(name).is_none()));
        troubles.extend(unit_trouble(name, server, units, host));
        found.extend(troubles.into_iter().map(|(message, help)| Obstacle::new(Some(name), message, help)));
        if host.should_run(name, server) {
            found.extend(to_starting(host, observed, name, server));
        }
    }
    found
}

pub fn to_starting(host: &ThisHost, observed: &Observed, name: &str, server: &ServerSpec) -> Vec<Obstacle> {
    let port = Port::new(&server.bind, server.port);
    // A copy of the controller's secret is written before anything starts.
    let troubles = file_troubles(host, server, &|path| secrets::is_copy(host, path))
        .into_iter()
        .chain(port_trouble(host, &port, observed))
        .chain(config_ini(server));
    troubles.map(|(message, help)| Obstacle::new(Some(name), message, help)).collect()
}

pub fn file_troubles(host: &ThisHost, server: &ServerSpec, will_come: &dyn Fn(&str) -> bool) -> Vec<Trouble> {
    let trouble = |input: &Input| {
        let is_its_own = server.inputs.contains(input);
        let is_kept = input.kind == InputKind::Program && stamps::usable(server.kept()).is_some();
        (!will_come(&input.path) && !is_kept).then(|| file_trouble(host, input, is_its_own.then_some(server)))?
    };
    server.all_inputs().iter().filter_map(trouble).collect()
}

pub fn groundwork(
    host: &ThisHost,
    gateway: Option<&GatewaySpec>,
    replaced: &[String],
    copies: &[String],
) -> Groundwork {
    let mut troubles = Vec::new();
    if let Some(gateway) = gateway {
        troubles.extend(foreign_unit(host, &host.site.gateway_unit_name(), &Units::new()));
        let inputs = gateway.inputs().into_iter().filter(|input| !copies.contains(&input.path));
        troubles.extend(inputs.filter_map(|input| file_trouble(host, &input, None)));
    }
    if let Some(address) = gateway.and_then(|gateway| gateway.address.as_ref()) {
        let observed = Observed { replaceable: replaced.iter().cloned().collect(), ..Observed::default() };
        troubles.extend(port_trouble(host, &Port::new(&address.bind, address.port), &observed));
    }
    let obstacle = |(message, help)| Obstacle::new(None, format!("its gateway: {message}"), help);
    let digests = copies.iter().filter_map(|path| Some((path.clone(), secrets::digest(host, path)?))).collect();
    Groundwork { obstacles: troubles.into_iter().map(obstacle).collect(), digests }
}

/// systemd holds a unit back for its mounts, and fails it for a secret that is not there yet.
pub fn awaited_by_unit(host: &ThisHost, server: &ServerSpec) -> Option<String> {
    let mut paths = server.inputs.iter().map(|input| expand_home(&input.path, &host.home));
    paths.find(|path| !Path::new(path).exists()).map(|path| Need::File(path).awaited())
}

/// A unit of this name that this fleet did not write.
pub fn foreign_unit(host: &ThisHost, unit: &str, units: &Units) -> Option<Trouble> {
    let own_path = host.systemd.as_ref()?.unit_path(unit);
    let loaded = units.get(unit).map(|info| Path::new(&info.file)).filter(|path| path.exists());
    let path = loaded.unwrap_or(&own_path);
    let content = path.symlink_metadata().is_ok().then(|| std::fs::read_to_string(path).unwrap_or_default())?;
    let owner = match Site::owner_of(&content) {
        None if is_emptied(&own_path) => return None,
        Some(fleet) if fleet == host.site.fleet && path == own_path => return None,
        Some(fleet) => format!("the fleet `{fleet}`"),
        None => "someone else".into(),
    };
    Some((format!("{} belongs to {owner}", path.display()), "rename the profile, or remove that unit".into()))
}

/// As a power cut can leave a file. systemd takes it for a mask, though `systemctl mask` makes a link.
fn is_emptied(unit: &Path) -> bool {
    unit.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == 0)
}

fn unit_trouble(name: &str, server: &ServerSpec, units: &Units, host: &ThisHost) -> Option<Trouble> {
    let unit = unit_name(name);
    if units.get(&unit).is_some_and(|info| info.is_masked) && !is_emptied(&host.systemd.as_ref()?.unit_path(&unit)) {
        return Some((format!("{unit} is masked"), "unmask it; `fleet stop` holds a server down".into()));
    }
    let replaced = server.replaces.as_ref()?;
    if Replaced::find(host, replaced)?.is_lost_when_stopped() {
        let message = format!("{replaced} was started with `--rm`, so it could not be brought back once it is stopped");
        return Some((message, "remove `replaces`, and stop it yourself".into()));
    }
    let content = std::fs::read_to_string(&units.get(replaced)?.file).ok()?;
    let fleet = Site::owner_of(&content).filter(|fleet| *fleet == host.site.fleet)?;
    Some((
        format!("{replaced} is already a unit of the fleet `{fleet}`"),
        "remove `replaces`, and delete the old profile".into(),
    ))
}

/// Without a server, it is the gateway that reads the file, and that can read any.
fn file_trouble(host: &ThisHost, input: &Input, server: Option<&ServerSpec>) -> Option<Trouble> {
    let (shown, path) = (&input.path, expand_home(&input.path, &host.home));
    let path = Path::new(&path);
    let is_secret = matches!(input.kind, InputKind::ApiKeys | InputKind::Secret);
    if let Err(error) = std::fs::File::open(path)
        .and_then(|file| if file.metadata()?.is_dir() { Err(std::io::ErrorKind::IsADirectory.into()) } else { Ok(()) })
    {
        return Some((format!("cannot read {shown}: {error}"), "put the file there, or correct the path".into()));
    }
    if input.kind == InputKind::Program && access(path, AccessFlags::X_OK).is_err() {
        return Some((format!("{shown} is not executable"), format!("run `chmod +x {shown}` on the host")));
    }
    if is_secret {
        let content = text::read(path, MAX_SECRET_BYTES).unwrap_or_default();
        if input.kind == InputKind::ApiKeys && api_keys(&content).is_empty() {
            return Some((
                format!("{shown} holds no key, which would turn authentication off"),
                "put a key in it".into(),
            ));
        } else if content.trim().is_empty() {
            return Some((format!("{shown} is empty"), "put the secret in it".into()));
        }
    }
    // systemd itself reads a secret that has an absolute path, and hands it over.
    let is_handed_over = is_secret && shown.starts_with('/');
    (host.site.manager == Manager::System && !is_handed_over).then(|| closed_to_unit(server?, path))?
}

/// The agent is root here, so it must work out what the unit's own account may open.
fn closed_to_unit(server: &ServerSpec, path: &Path) -> Option<Trouble> {
    let unit = server.unit.as_deref().filter(|_| server.launch.engine.is_none())?;
    let name = unit.lines().find_map(|line| line.strip_prefix("User="));
    let user = name.and_then(|name| User::from_name(name).ok()?);
    if let (Some(name), None) = (name, &user) {
        return Some((format!("there is no account `{name}`"), "create it, or remove `service.user`".into()));
    }
    let named_groups: Vec<&str> = unit
        .lines()
        .filter_map(|line| line.strip_prefix("SupplementaryGroups=").or(line.strip_prefix("Group=")))
        .flat_map(str::split_whitespace)
        .collect();
    let is_member = |gid: u32| {
        let group = Group::from_gid(gid.into()).ok().flatten();
        let is_listed = |group: Group| {
            named_groups.contains(&group.name.as_str())
                || name.is_some_and(|name| group.mem.iter().any(|member| member == name))
        };
        user.as_ref().is_some_and(|user| user.gid.as_raw() == gid) || group.is_some_and(is_listed)
    };
    let is_closed = |part: &&Path| {
        part.metadata().is_ok_and(|found| {
            let shift = if user.as_ref().is_some_and(|user| user.uid.as_raw() == found.uid()) {
                6
            } else if is_member(found.gid()) {
                3
            } else {
                0
            };
            found.mode() >> shift & if found.is_dir() { 0o1 } else { 0o4 } == 0
        })
    };
    let closed = path.ancestors().find(is_closed)?;
    let message = format!("the unit's account cannot open {}", closed.display());
    Some((message, "let it, or name an account that can in `service.user`".into()))
}

fn port_trouble(host: &ThisHost, wanted: &Port, observed: &Observed) -> Option<Trouble> {
    let (bind, port) = (&wanted.bind, Some(wanted.number).filter(|port| *port != 0)?);
    if let Some((bind, error)) = address::each(bind).find_map(|one| Some((one, TcpListener::bind((one, 0)).err()?))) {
        return Some((format!("cannot listen on {bind}: {error}"), "set `bind` to one of the host's addresses".into()));
    } else if wanted
        .try_binding(Reuse::Address)
        .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
    {
        return Some((
            format!("this account may not listen on port {port}"),
            "choose a higher `port`, or `systemd: system`".into(),
        ));
    }
    let up = || observed.servers.iter().filter(|(_, live)| live.state.is_up());
    let keeper = supervisors::keeper_of(&host.site).map(|keeper| keeper.pid);
    let ours: Vec<u32> = up().filter_map(|(_, live)| live.status.as_ref()?.pid).chain(keeper).collect();
    let supervisors = supervisors::of(&host.site);
    let will_end = |process: &Process| {
        let leader = Process::find(process.group);
        let has_our_supervisor =
            leader.is_some_and(|leader| supervisors.iter().any(|(ours, _)| ours.pid == leader.parent));
        has_our_supervisor || up().any(|(name, _)| process.is_in_unit(&unit_name(name)))
    };
    let is_ours = |listener: &Listener| {
        ours.iter().filter_map(|&pid| Process::find(pid)).any(|process| listener.is_held_by(&process))
    };
    let is_replaced = |listener: &Listener| {
        observed.replaceable.iter().filter_map(|name| Replaced::find(host, name)).any(|it| it.holds(listener, port))
    };
    let mut others = wanted.listeners().into_iter().filter(|listener| !is_ours(listener) && !is_replaced(listener));
    let holder = others.find(|listener| !listener.owner().as_ref().is_some_and(will_end))?.owner_in_words();
    Some((
        Need::Port { port, holder }.cause(),
        "choose another `port`, or stop that; a unit or a container can be named under `replaces`".into(),
    ))
}

fn config_ini(server: &ServerSpec) -> Option<Trouble> {
    let message = format!("{HOST_CONFIG_INI} can change the server without its profile saying so");
    let help = "move its settings into the profile and delete it, or write `allow: {host-config-ini: THE REASON}`";
    (!server.allows_config_ini && Path::new(HOST_CONFIG_INI).exists()).then(|| (message, help.into()))
}
