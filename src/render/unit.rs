//! systemd units.

use std::collections::BTreeSet;
use std::path::Path;

use super::escape::line;
use super::{Command, escape, hardening};
use crate::config::{Directive, Engine, Manager, Site};
use crate::deploy::{EXIT_GAVE_UP, Launch, Layout};
use crate::llama::Backend;

/// The supervisor and the agent depend on these.
const SET_BY_FLEET: &[&str] = &[
    "Type",
    "ExecStart",
    "ExecStop",
    "KillMode",
    "KillSignal",
    "Restart",
    "RestartPreventExitStatus",
    "NotifyAccess",
    "WatchdogSec",
    "RuntimeDirectory",
    "RuntimeDirectoryPreserve",
    "X-Fleet",
    "WantedBy",
    "RequiredBy",
    "Alias",
];
/// Those that belong in `[Unit]`, by how their names start.
const OF_UNIT_SECTION: &[&str] = &[
    "After",
    "Before",
    "Wants",
    "Requires",
    "Requisite",
    "BindsTo",
    "PartOf",
    "Upholds",
    "Conflicts",
    "Condition",
    "Assert",
    "OnFailure",
    "OnSuccess",
    "StartLimit",
    "Description",
    "Documentation",
    "FailureAction",
    "SuccessAction",
    "JobTimeout",
];
/// Ending a large process takes time after the drain is over.
const STOP_SLACK_SECONDS: u64 = 30;
/// systemd's own exit status, as when the state folder is not mounted yet.
const NO_SUCH_PROGRAM: u8 = 203;

fn unit_file(source: &str, sections: &[(&str, Vec<String>)]) -> String {
    let mut text = format!("# Written by fleet from {source}. The next apply undoes any edit.\n");
    for (section, lines) in sections {
        text += &format!("\n[{section}]\n{}", lines.concat());
    }
    text
}

pub fn is_of_unit_section(directive: &Directive) -> bool {
    let is_usually = OF_UNIT_SECTION.iter().any(|start| directive.name.starts_with(start));
    directive.section.as_ref().map_or(is_usually, |section| section == "Unit")
}

pub struct ServerUnit<'a> {
    pub site: &'a Site,
    pub launch: &'a Launch,
    pub command: &'a Command,
    pub needs: hardening::Needs<'a>,
    /// Each secret's name and path.
    pub secrets: Vec<(&'a str, &'a str)>,
    pub extra: &'a [Directive],
}

impl ServerUnit<'_> {
    pub fn text(&self) -> String {
        let name = &self.launch.name;
        let mut head = head(self.site, format!("llama-server {name}, of fleet {}", self.site.fleet));
        let secrets = self.secrets.iter().map(|(_, path)| path);
        head.extend(after_mounts(self.needs.reads.iter().chain(&self.needs.writes).chain(secrets).copied()));
        let mut service = vec![line("Type", "notify")];
        if self.needs.backend == Some(Backend::Cuda) {
            // On a headless machine, this setuid helper makes the device files, and `NoNewPrivileges` would stop it.
            service.push(line("ExecStartPre", "-+nvidia-modprobe -u -c0"));
        }
        service.push(line("ExecStart", self.exec_start()));
        service.extend(self.lifecycle());
        // An engine needs all of its account's rights, and confines the server itself.
        let is_confined_here = self.launch.engine.is_none();
        service.extend(self.credentials().filter(|_| is_confined_here));
        if let Some(engine) = self.launch.engine {
            service
                .push(line("ExecStopPost", format!("-{} remove-containers {}", our_binary(self.site), engine.name())));
            head.extend((engine == Engine::Docker).then(|| line("After", "docker.service")));
        }
        if self.launch.keep_cache.is_some() && self.site.manager == Manager::System {
            let folder = format!("{}/{name}", self.site.cache_name());
            service.extend([line("CacheDirectory", folder), line("CacheDirectoryMode", "0700")]);
        }
        service.extend(hardening::lines(&self.needs).into_iter().filter(|_| is_confined_here));
        for directive in self.extra {
            let lines = if is_of_unit_section(directive) { &mut head } else { &mut service };
            lines.push(line(&directive.name, &directive.value));
        }
        unit_file(&format!("the profile {name}"), &[("Unit", head), ("Service", service)])
    }

    /// A flag a line, so that a change is a small diff.
    fn exec_start(&self) -> String {
        let words = |words: &[String]| words.iter().map(|word| escape::argument(word)).collect::<Vec<_>>().join(" ");
        let mut lines = vec![format!("{} supervise", our_binary(self.site))];
        lines.extend(self.launch.options().iter().map(|option| format!("    {}", words(option))));
        lines.push(format!("    -- {}", words(&self.command.start())));
        lines.extend(self.command.flags.iter().map(|flag| format!("    {}", words(flag))));
        lines.join(" \\\n")
    }

    fn lifecycle(&self) -> Vec<String> {
        vec![
            // Only the supervisor is signalled: llama-server takes a second SIGTERM as an order to drop everything.
            line("KillMode", "mixed"),
            line("Restart", "always"),
            line("RestartSec", 1),
            line("RestartPreventExitStatus", EXIT_GAVE_UP),
            // The supervisor waits for as long as loading advances.
            line("TimeoutStartSec", "infinity"),
            line("TimeoutStopSec", self.launch.time_to_stop().as_secs() + STOP_SLACK_SECONDS),
            // When the kernel kills the server, the supervisor should live to say so.
            line("OOMPolicy", "continue"),
            line("RuntimeDirectory", Layout::runtime_directory(&self.launch.name)),
            line("RuntimeDirectoryPreserve", "yes"),
            line("SyslogIdentifier", format!("fleet-{}", self.launch.name)),
            line("LimitCORE", 0),
            line("LimitMEMLOCK", "infinity"),
        ]
    }

    /// A user unit runs as the account that owns its secrets, so only system units need them handed over.
    fn credentials(&self) -> impl Iterator<Item = String> {
        let handed =
            self.secrets.iter().filter(|(_, path)| self.site.manager == Manager::System && path.starts_with('/'));
        handed.map(|(name, path)| {
            line("LoadCredential", format!("{}:{}", Launch::credential_name(name), escape::bare_path(path)))
        })
    }
}

/// Server units are not enabled themselves, since systemd would start them all at once.
pub fn boot(site: &Site) -> String {
    let command = site_command("boot", site);
    // Not `oneshot`, which would hold up the rest of the boot while models load.
    let mut service = vec![line("Type", "exec"), line("RemainAfterExit", "yes"), line("ExecStart", command)];
    service.extend([line("RestartForceExitStatus", NO_SUCH_PROGRAM), line("RestartSec", 5)]);
    let target = if site.manager == Manager::System { "multi-user.target" } else { "default.target" };
    let mut head = head(site, format!("Starts the servers of fleet {}, one at a time", site.fleet));
    head.extend(after_mounts([format!("{}/bin", site.state_dir).as_str()]));
    unit_file("fleet.yaml", &[("Unit", head), ("Service", service), ("Install", vec![line("WantedBy", target)])])
}

/// The boot unit starts it, before any server.
pub fn gateway(site: &Site) -> String {
    let mut service = vec![
        line("Type", "exec"),
        line("ExecStart", site_command("gateway", site)),
        line("ExecReload", "kill -HUP $MAINPID"),
        line("KillMode", "mixed"),
        line("Restart", "always"),
        line("TimeoutStopSec", 70),
        line("OOMPolicy", "continue"),
        // systemd keeps its sockets open while it is restarted.
        line("NotifyAccess", "main"),
        line("FileDescriptorStoreMax", 1024),
        line("RuntimeDirectory", site.gateway_name()),
        line("RuntimeDirectoryMode", "0700"),
        line("SyslogIdentifier", "fleet-gateway"),
        line("LimitCORE", 0),
    ];
    service.extend(hardening::of_gateway(site.manager));
    unit_file(
        "fleet.yaml",
        &[("Unit", head(site, format!("The gateway of fleet {}", site.fleet))), ("Service", service)],
    )
}

/// Each change starts it, and so does the boot unit.
pub fn recorder(site: &Site) -> String {
    let mut service = vec![
        line("Type", "exec"),
        line("ExecStart", site_command("record", site)),
        line("Restart", "always"),
        line("RestartSec", 1),
        line("SyslogIdentifier", "fleet-recorder"),
        line("LimitCORE", 0),
    ];
    service.extend(hardening::of_recorder());
    let head = head(site, format!("Records the events and samples of fleet {}", site.fleet));
    unit_file("fleet.yaml", &[("Unit", head), ("Service", service)])
}

fn site_command(verb: &str, site: &Site) -> String {
    format!("{} {verb} {}", our_binary(site), site.to_args().map(escape::argument).join(" "))
}

fn head(site: &Site, description: String) -> Vec<String> {
    let mut lines = vec![line("Description", description), line(Site::MARKER, &site.fleet)];
    if site.manager == Manager::System {
        lines.extend([line("Wants", "network-online.target"), line("After", "network-online.target")]);
    }
    // systemd fails a start for a file that is only late. It is the supervisor that limits restarts.
    lines.push(line("StartLimitIntervalSec", 0));
    lines
}

/// Any folder on the way to a file may be a mount. `RequiresMountsFor` would give up on one that is late.
fn after_mounts<'a>(paths: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let paths = paths.into_iter().map(Path::new).filter(|path| path.is_absolute());
    let mounts: BTreeSet<String> =
        paths.flat_map(|path| path.ancestors().skip(1)).filter_map(escape::mount_unit).collect();
    (!mounts.is_empty()).then(|| line("After", Vec::from_iter(mounts).join(" ")))
}

/// What the unit of a server runs. Only a control character in an argument does not come back as it was.
pub fn launch_in(unit: &str) -> Option<Launch> {
    let joined = unit.replace("\\\n", " ");
    let words = shlex::split(joined.lines().find_map(|line| line.strip_prefix("ExecStart="))?)?;
    Launch::from_args(&Vec::from_iter(words.iter().skip(1).map(|word| word.replace("%%", "%").replace("$$", "$"))))
}

fn our_binary(site: &Site) -> String {
    escape::program(&Layout::new(&site.state_dir).binary().to_string_lossy())
}

/// Why a profile's directive cannot go in a unit, and what to do instead.
pub fn refusal(directive: &Directive) -> Option<(String, &'static str)> {
    let Directive { section, name, value, .. } = directive;
    let is_name = name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if let Some(section) = section.as_ref().filter(|section| !["Unit", "Service"].contains(&section.as_str())) {
        Some((format!("directives cannot go in the section `{section}`"), "use `Unit` or `Service`"))
    } else if !is_name {
        Some((format!("`{name}` is not the name of a directive"), "write it as systemd does, such as `MemoryMax`"))
    } else if SET_BY_FLEET.contains(&name.as_str()) {
        let cure = "remove it; the other `service` keys say how the server is supervised";
        Some((format!("fleet sets `{name}` itself"), cure))
    } else if name.starts_with("Environment") || name == "User" {
        let cure = "use the key `env` for variables, and `service.user` for the account";
        Some((format!("`{name}` would not be checked here"), cure))
    } else if value.contains(char::is_control) || value.trim_end().ends_with('\\') {
        let cure = "write one line, or a list to repeat the directive";
        Some((format!("the value of `{name}` would run into the next line of the unit"), cure))
    } else {
        None
    }
}
