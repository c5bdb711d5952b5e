//! Checks that a host is ready to serve. Each problem comes with what cures it.

use std::path::Path;

use nix::unistd::{AccessFlags, access};

use super::obstacles::HOST_CONFIG_INI;
use super::platform;
use super::this_host::ThisHost;
use crate::base::files::free_space;
use crate::base::units::{MIB, show_size};
use crate::config::{Manager, Recipe, Site};
use crate::deploy::{BuildQuery, Checkup, RuntimeQuery, unit_name};
use crate::host::engine;
use crate::host::probe::runtime::{Program, expand_variables};
use crate::host::store::{DISK_NEEDED, Supplier, missing_tools};
use crate::llama::Backend;

/// What was found, or what is wrong and its cure.
type Finding = Result<String, (String, String)>;

pub fn examine(site: Site, runtimes: &[RuntimeQuery], builds: &[BuildQuery], locked_mib: u64) -> Vec<Checkup> {
    let host = match super::observe::at_rest(site) {
        Ok(host) => host,
        Err(error) => {
            return vec![checkup("state", Err((format!("{error:#}"), "do as that says, or restore the file".into())))];
        }
    };
    let mend = || "fleet apply, which keeps the servers running".to_owned();
    let mut checkups = Vec::from_iter(host.damage.iter().map(|damage| checkup("state", Err((damage.clone(), mend())))));
    let units = host.servers().filter_map(|(name, server)| Some((unit_name(name), server.unit.as_ref()?)));
    let boot = host.generation.iter().filter_map(|one| Some((host.site.boot_unit_name(), one.boot_unit.as_ref()?)));
    for (unit, _) in units.chain(boot).filter(|(unit, text)| !super::observe::holds(&host, unit, text)) {
        checkups.push(checkup("state", Err((format!("{unit} was edited, emptied or deleted"), "fleet apply".into()))));
    }
    if let Some(systemd) = &host.systemd {
        let silent = |error| (format!("{error:#}"), "write `systemd: none` if the host has none".into());
        let judged = |version: String| platform::old_systemd(&version).map_or(Ok(format!("version {version}")), Err);
        checkups.push(checkup("systemd", systemd.version().map_err(silent).and_then(judged)));
        if systemd.is_user {
            let off = |name| {
                (
                    "it is off, so servers end at logout and do not start at boot".into(),
                    format!("sudo loginctl enable-linger {name}"),
                )
            };
            checkups.push(checkup("lingering", systemd.account_not_lingering().map(off).map_or(Ok("on".into()), Err)));
        }
    }
    let of_bins = runtimes.iter().filter_map(|runtime| Backend::named(&runtime.backend));
    let backends = Vec::from_iter(of_bins.chain(builds.iter().map(|build| build.backend)));
    if backends.iter().any(|backend| *backend != Backend::Cpu) {
        checkups.push(checkup("driver", driver(&host, backends.contains(&Backend::Cuda))));
    }
    checkups.extend(runtimes.iter().map(|runtime| checkup("runtime", binary(runtime, &host.home))));
    checkups.extend(builds.iter().map(|query| checkup("runtime", build(query, &host.home))));
    if let Some(live) = super::gateway::observe(&host) {
        let trouble =
            live.troubles().first().map(|trouble| (trouble.clone(), "mend that, or run `fleet apply`".into()));
        checkups.push(checkup("gateway", trouble.map_or(Ok("it has all of its ports and peers".into()), Err)));
    }
    checkups.push(checkup("config.ini", config_ini(&host)));
    checkups.push(checkup("environment", environment(&host)));
    checkups.push(checkup("memlock", memlock(&host, locked_mib)));
    checkups.push(checkup("disk", disk(host.layout.root())));
    checkups.extend(
        platform::unlabelled_binary(&host).filter(|_| host.generation.is_some()).map(|it| checkup("SELinux", Err(it))),
    );
    // These may never do harm, so they fail nothing.
    for (check, trouble) in [("WSL", platform::idle_shutdown()), ("containers", platform::container_hook(&host))] {
        checkups.extend(trouble.map(|trouble| Checkup { ok: true, ..checkup(check, Err(trouble)) }));
    }
    checkups
}

fn checkup(check: &str, finding: Finding) -> Checkup {
    let (ok, detail, fix) =
        finding.map_or_else(|(detail, fix)| (false, detail, Some(fix)), |detail| (true, detail, None));
    Checkup { check: check.into(), ok, detail, fix }
}

fn driver(host: &ThisHost, needs_nvidia: bool) -> Finding {
    let driver = host.driver();
    let cards: Vec<String> = driver.read().into_iter().map(|live| live.gpu.name).collect();
    match driver.nvidia_version() {
        Some(version) if !cards.is_empty() => Ok(format!("NVIDIA {version}: {}", cards.join(", "))),
        _ if needs_nvidia => Err((
            "the NVIDIA driver does not answer".into(),
            "sudo modprobe nvidia nvidia-uvm; if `nvidia-smi` still fails, install the driver or reboot".into(),
        )),
        _ if cards.is_empty() => {
            Err(("no card was found".into(), "sudo modprobe amdgpu, or xe for an Intel card".into()))
        }
        _ => Ok(cards.join(", ")),
    }
}

fn binary(query: &RuntimeQuery, home: &str) -> Finding {
    let (program, _) = Program::of(query, home).map_err(|error| (error.to_string(), "install llama-server".into()))?;
    let bin = &program.path;
    let quoted = shlex::try_quote(bin).unwrap_or_default();
    if !Path::new(&bin).is_file() {
        return Err((
            format!("{bin} does not exist"),
            "install llama-server there, or correct the runtime's `bin`".into(),
        ));
    } else if access(Path::new(&bin), AccessFlags::X_OK).is_err() {
        return Err((format!("{bin} is not executable"), format!("chmod +x {quoted}")));
    }
    runs(&program, Backend::named(&query.backend).unwrap_or(Backend::Cpu))
}

fn build(query: &BuildQuery, home: &str) -> Finding {
    match &query.recipe {
        Recipe::Source(source) => {
            if let tools @ [_, ..] = &missing_tools(source, query.backend, &expand_variables(&query.env, home))[..] {
                let fix = "install that, or name its folder in the runtime's `env: {PATH: ...}`";
                return Err((format!("building {} needs {}", source.git, tools.join(", ")), fix.into()));
            }
        }
        Recipe::Image { name, engine } => {
            engine::choose(*engine, name).map_err(|error| (format!("{name} cannot be run"), error.to_string()))?;
        }
        Recipe::Release(_) | Recipe::Url(_) => {}
    }
    let present = Supplier::new(query, home, &|_| Ok(())).present();
    present.map_or(Ok("it is not here yet, and `fleet lock` gets it".into()), |program| runs(&program, query.backend))
}

fn runs(program: &Program, backend: Backend) -> Finding {
    let (bin, quoted) = (&program.path, shlex::try_quote(&program.path).unwrap_or_default());
    let backends = program.backends().map_err(|error| {
        let cause = format!("{error:#}");
        let libraries = format!(
            "ldd {quoted} shows what is missing; name its folder in the runtime's `env: {{LD_LIBRARY_PATH: DIR}}`"
        );
        let fix = if cause.contains("shared librar") {
            libraries
        } else {
            format!("run {quoted} --version to see why, or rebuild it")
        };
        (format!("{bin} does not start: {cause}"), fix)
    })?;
    if backend != Backend::Cpu && !backends.contains(&backend) {
        let option = backend.cmake_option();
        let fix = format!("rebuild it with cmake -D{option}=ON, or correct the runtime's `backend`");
        return Err((format!("{bin} sees no {} device", backend.name()), fix));
    }
    Ok(format!("{bin} runs, on {}", backend.name()))
}

fn config_ini(host: &ThisHost) -> Finding {
    let user_file = format!("{}/.config/llama.cpp/config.ini", host.home);
    if Path::new(HOST_CONFIG_INI).exists() {
        Err((
            format!("{HOST_CONFIG_INI} changes every llama-server"),
            format!("sudo mv {HOST_CONFIG_INI} {HOST_CONFIG_INI}.off"),
        ))
    } else if Path::new(&user_file).exists() {
        let detail = format!("{user_file} changes a llama-server started by hand, and is hidden from the fleet's");
        Err((detail, "move its settings into profiles, then: rm ~/.config/llama.cpp/config.ini".into()))
    } else {
        Ok("none".into())
    }
}

fn environment(host: &ThisHost) -> Finding {
    let stray = |names: Vec<String>| {
        Some(names.into_iter().filter(|name| name.starts_with("LLAMA_ARG_")).collect::<Vec<_>>().join(" "))
            .filter(|names| !names.is_empty())
    };
    let of_manager =
        host.systemd.as_ref().and_then(|systemd| systemd.run(&["show-environment"]).ok()).unwrap_or_default();
    let in_manager = stray(of_manager.lines().filter_map(|line| Some(line.split_once('=')?.0.to_owned())).collect());
    let in_login = stray(std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned()).collect());
    let (names, fix) = match (in_manager, in_login) {
        (Some(names), _) if host.site.manager == Manager::User => {
            (names.clone(), format!("systemctl --user unset-environment {names}"))
        }
        (Some(names), _) => (names.clone(), format!("sudo systemctl unset-environment {names}")),
        (None, Some(names)) => (names.clone(), format!("unset {names}, and remove it from the shell's start-up files")),
        (None, None) => return Ok("no stray LLAMA_ARG_ variables".into()),
    };
    Err((format!("{names} is set, and the fleet's servers ignore it; put what it means in a profile"), fix))
}

/// A system unit lifts its own limit. Anything else is bound by the account's hard limit.
fn memlock(host: &ThisHost, locked_mib: u64) -> Finding {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Memlock).maximum.unwrap_or(u64::MAX);
    if locked_mib == 0 {
        Ok("no server locks its weights".into())
    } else if host.site.manager == Manager::System || limit / MIB >= locked_mib {
        Ok(format!("enough to lock {}", show_size(locked_mib * MIB)))
    } else {
        let fix = match host.site.manager {
            Manager::User => "sudo systemctl edit user@.service, add LimitMEMLOCK=infinity under [Service], and reboot",
            _ => "start the container with --ulimit memlock=-1, or raise memlock in /etc/security/limits.conf",
        };
        Err((
            format!("the limit is {}, and a server locks {}", show_size(limit), show_size(locked_mib * MIB)),
            fix.into(),
        ))
    }
}

fn disk(state_dir: &Path) -> Finding {
    let free = free_space(state_dir);
    let detail = format!("{} free for {}", show_size(free), state_dir.display());
    if free >= DISK_NEEDED {
        Ok(detail)
    } else {
        Err((format!("only {detail}"), "free some space (df -h shows where), or choose another `state_dir`".into()))
    }
}
