//! The llama-servers that run on this host, for `import --running`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use nix::unistd::User;

use crate::base::secret::{is_secret_name, looks_secret};
use crate::base::text;
use crate::deploy::container::SUPERVISED_VARIABLE;
use crate::deploy::{MAX_SECRET_BYTES, RunningServer};
use crate::host::client::Client;
use crate::host::probe::port::Port;
use crate::host::probe::process::Process;
use crate::llama::http::{api_keys, local_url};
use crate::llama::{Backend, Key, Meaning, Settings, Value, argv, variables};

/// Of the newest builds, and of all before them.
const DEFAULT_PORTS: [u16; 2] = [9931, 8080];
/// What may share a unit with a server, for the unit still to be that server's alone.
const HELPERS: [&str; 9] = ["sh", "bash", "dash", "zsh", "tee", "logger", "sudo", "sleep", "ts"];
const STARS: &str = "********";

pub fn find() -> Vec<RunningServer> {
    let mut servers: Vec<_> =
        Process::all().filter(|process| is_server(process) && !is_supervised(process)).map(describe).collect();
    servers.sort_by_key(|server| server.pid);
    servers
}

pub fn find_with_contexts() -> Vec<RunningServer> {
    let mut servers = find();
    for server in &mut servers {
        server.slots_and_context = Process::find(server.pid).and_then(|process| ask(&process, server.default_port));
    }
    servers
}

fn link(pid: u32, name: &str) -> Option<String> {
    let target = fs::read_link(format!("/proc/{pid}/{name}")).ok()?;
    // A binary that was rebuilt since it started is at the same path.
    Some(target.to_string_lossy().trim_end_matches(" (deleted)").into())
}

/// By its first argument, since a wrapper script of the same name has its shell there.
fn program_name(process: &Process) -> String {
    let program = process.strings("cmdline").and_then(|argv| argv.into_iter().next()).unwrap_or_default();
    program.rsplit('/').next().unwrap_or_default().into()
}

fn is_server(process: &Process) -> bool {
    let (program, [usual, unified]) = (program_name(process), argv::PROGRAMS);
    let serves = || process.strings("cmdline").is_some_and(|words| argv::split_program(&words).0.len() > 1);
    (program.starts_with(usual) && !program.contains(' ')) || (program == unified && serves())
}

fn is_supervised(server: &Process) -> bool {
    let ancestors = std::iter::successors(Process::find(server.parent), |process| Process::find(process.parent));
    let verb = |process: Process| process.strings("cmdline")?.into_iter().nth(1);
    let is_in_our_container =
        server.strings("environ").is_some_and(|all| all.contains(&format!("{SUPERVISED_VARIABLE}=1")));
    is_in_our_container || ancestors.take(3).filter_map(verb).any(|verb| verb == "supervise")
}

fn describe(process: Process) -> RunningServer {
    let pid = process.pid;
    let mut argv = without_secrets(process.strings("cmdline").unwrap_or_default());
    // An absolute path is kept as it is, as it may be a link that upgrades move.
    if let Some((program, binary)) = argv.first_mut().filter(|program| !program.starts_with('/')).zip(link(pid, "exe"))
    {
        *program = binary;
    }
    let (group, own_group) = (control_group(pid), control_group(std::process::id()));
    let is_contained = |group: &str| {
        ["docker-", "/docker/", "libpod-", "kubepods", "lxc.payload"].iter().any(|mark| group.contains(mark))
    };
    let owner = process.account().filter(|uid| *uid != 0);
    let listens_on =
        |port: &u16| Port::new("0.0.0.0", *port).listeners().iter().any(|socket| socket.is_held_by(&process));
    RunningServer {
        pid,
        argv,
        env: process.strings("environ").map(|entries| entries.iter().filter_map(|entry| variable(entry)).collect()),
        folder: link(pid, "cwd"),
        backend: backend(pid).map(|backend| backend.name().into()),
        default_port: DEFAULT_PORTS.into_iter().find(listens_on),
        slots_and_context: None,
        unit: own_unit(&group, pid),
        is_user_unit: group.contains("/user@"),
        user: owner.and_then(|uid| User::from_uid(uid.into()).ok()?).map(|user| user.name),
        is_in_container: is_contained(&group) && !is_contained(&own_group),
    }
}

/// With its own key, on a port that it is seen to hold. The question wakes no sleeping server.
fn ask(process: &Process, default_port: Option<u16>) -> Option<(u64, u64)> {
    let environment = process.strings("environ").unwrap_or_default();
    let mut settings = Settings::default();
    for (name, text) in environment.iter().filter_map(|entry| entry.split_once('=')) {
        match argv::parse_variable(&name.replace("LLAMA_API_KEY", "LLAMA_ARG_API_KEY"), text, None) {
            Some(Meaning::Set(key, value)) => settings.set(key, value),
            _ => continue,
        }
    }
    let flags = argv::settings(&argv::parse(argv::split_program(&process.strings("cmdline")?).1, None));
    flags.iter().for_each(|(key, value)| settings.set(key, value.clone()));
    default_port.iter().for_each(|port| settings.set_default(Key::Port, Value::Int((*port).into())));
    Port::of(&settings).listeners().iter().find(|socket| socket.is_held_by(process))?;

    let file = settings.text(Key::ApiKeyFile).map(|file| Path::new(&format!("/proc/{}/cwd", process.pid)).join(file));
    let keys = file.and_then(|file| text::read(&file, MAX_SECRET_BYTES).ok()).unwrap_or_default();
    let key = settings.text(Key::ApiKey).and_then(|keys| keys.split(',').next()).or(api_keys(&keys).pop());
    let props = Client::new(&local_url(&settings), key).get("/props", Duration::from_secs(3)).ok()?;
    props["total_slots"]
        .as_u64()
        .zip(props["default_generation_settings"]["n_ctx"].as_u64().filter(|tokens| *tokens > 0))
}

fn without_secrets(mut argv: Vec<String>) -> Vec<String> {
    let mut follows_name = false;
    for word in &mut argv {
        let (name, is_joined) = word.split_once('=').map_or((word.as_str(), false), |(name, _)| (name, true));
        let is_name = name.starts_with('-') && is_secret_name(name);
        if follows_name {
            *word = STARS.into();
        } else if is_name && is_joined {
            *word = format!("{name}={STARS}");
        }
        follows_name = is_name && !is_joined;
    }
    argv
}

fn variable(entry: &str) -> Option<(String, String)> {
    let (name, value) =
        entry.split_once('=').filter(|(name, _)| name.starts_with("LLAMA_") || variables::is_for_server(name))?;
    let is_secret = !value.is_empty() && (is_secret_name(name) || looks_secret(value));
    Some((name.into(), if is_secret { STARS } else { value }.into()))
}

fn backend(pid: u32) -> Option<Backend> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
    Some(Backend::of_libraries(&maps))
}

/// The path in systemd's own hierarchy. A machine may have both versions of control groups, and use only one.
fn control_group(pid: u32) -> String {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let path = |mark: &str| groups.lines().find_map(|line| Some(line.split_once(mark)?.1));
    [":name=systemd:", "0::"].into_iter().filter_map(path).max_by_key(|path| path.len()).unwrap_or_default().into()
}

/// A server that cron, sshd or a proxy started is in their unit, which must never be replaced.
fn own_unit(group: &str, pid: u32) -> Option<String> {
    let unit = group.rsplit('/').next().filter(|unit| unit.ends_with(".service") && *unit != "rc-local.service")?;
    let mut others = Process::all().filter(|other| other.pid != pid && control_group(other.pid) == group);
    let is_helper = |other: Process| {
        let program = program_name(&other);
        is_server(&other) || HELPERS.contains(&program.as_str())
    };
    others.all(is_helper).then(|| unit.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_leaves_the_host() {
        let argv = ["s", "--api-key", "k1", "--api-key=k2", "--api-key-file", "/k"].map(String::from).into();
        assert_eq!(without_secrets(argv).join(" "), "s --api-key ******** --api-key=******** --api-key-file /k");
        assert_eq!(variable("LLAMA_API_KEY=k"), Some(("LLAMA_API_KEY".into(), STARS.into())));
        assert_eq!(variable("DATABASE_URL=k"), None);
    }
}
