//! systemd units.

use std::fmt;

use super::{Command, escape, hardening};
use crate::config::{Directive, Manager, Site};
use crate::deploy::{EXIT_GAVE_UP, Launch, Layout};
use crate::llama::Backend;

/// The supervisor and the agent depend on these.
const OURS: &[&str] = &[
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

#[derive(Clone)]
pub struct Line {
    name: String,
    value: String,
}

impl Line {
    pub fn new(name: &str, value: impl ToString) -> Line {
        Line { name: name.into(), value: value.to_string() }
    }
}

pub struct Unit {
    source: String,
    sections: Vec<(&'static str, Vec<Line>)>,
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Written by fleet from {}. The next apply undoes any edit.", self.source)?;
        for (section, lines) in &self.sections {
            writeln!(f, "\n[{section}]")?;
            lines.iter().try_for_each(|Line { name, value }| writeln!(f, "{name}={value}"))?;
        }
        Ok(())
    }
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
    pub fn build(&self) -> Unit {
        let name = &self.launch.name;
        let mut head = head(self.site, format!("llama-server {name}, of fleet {}", self.site.fleet));
        head.extend([Line::new("StartLimitIntervalSec", "10min"), Line::new("StartLimitBurst", 30)]);
        let mut service = vec![Line::new("Type", "notify")];
        if self.needs.backend == Some(Backend::Cuda) {
            // On a headless machine, this setuid helper makes the device files, and `NoNewPrivileges` would stop it.
            service.push(Line::new("ExecStartPre", "-+nvidia-modprobe -u -c0"));
        }
        service.push(Line::new("ExecStart", self.exec_start()));
        service.extend(self.lifecycle());
        service.extend(self.credentials());
        service.extend(hardening::lines(&self.needs));
        for directive in self.extra {
            let is_of_unit = OF_UNIT_SECTION.iter().any(|start| directive.name.starts_with(start));
            let lines = if directive.section.as_ref().map_or(is_of_unit, |section| section == "Unit") {
                &mut head
            } else {
                &mut service
            };
            lines.push(Line::new(&directive.name, &directive.value));
        }
        Unit { source: format!("the profile {name}"), sections: vec![("Unit", head), ("Service", service)] }
    }

    /// A flag a line, so that a change is a small diff.
    fn exec_start(&self) -> String {
        let words = |words: &[String]| words.iter().map(|word| escape::argument(word)).collect::<Vec<_>>().join(" ");
        let mut lines = vec![format!("{} supervise", our_binary(self.site))];
        lines.extend(self.launch.options().iter().map(|option| format!("    {}", words(option))));
        lines.push(format!("    -- {}", escape::argument(&self.command.program)));
        lines.extend(self.command.flags.iter().map(|flag| format!("    {}", words(flag))));
        lines.join(" \\\n")
    }

    fn lifecycle(&self) -> Vec<Line> {
        vec![
            // Only the supervisor is signalled: llama-server takes a second SIGTERM as an order to drop everything.
            Line::new("KillMode", "mixed"),
            Line::new("Restart", "always"),
            Line::new("RestartSec", 1),
            Line::new("RestartPreventExitStatus", EXIT_GAVE_UP),
            // The supervisor waits for as long as loading advances.
            Line::new("TimeoutStartSec", "infinity"),
            Line::new("TimeoutStopSec", self.launch.drain_timeout.as_secs() + STOP_SLACK_SECONDS),
            // When the kernel kills the server, the supervisor should live to say so.
            Line::new("OOMPolicy", "continue"),
            Line::new("RuntimeDirectory", Layout::runtime_directory(&self.launch.name)),
            Line::new("RuntimeDirectoryPreserve", "yes"),
            Line::new("SyslogIdentifier", format!("fleet-{}", self.launch.name)),
            Line::new("LimitCORE", 0),
            Line::new("LimitMEMLOCK", "infinity"),
        ]
    }

    /// A user unit runs as the account that owns its secrets, so only system units need them handed over.
    fn credentials(&self) -> impl Iterator<Item = Line> {
        let handed =
            self.secrets.iter().filter(|(_, path)| self.site.manager == Manager::System && path.starts_with('/'));
        handed.map(|(name, path)| {
            Line::new("LoadCredential", format!("{}:{}", Launch::credential_name(name), escape::bare_path(path)))
        })
    }
}

/// Server units are not enabled themselves, since systemd would start them all at once.
pub fn boot(site: &Site) -> Unit {
    let arguments = ["--name", &site.fleet, "--systemd", site.manager.name(), "--state-dir", &site.state_dir];
    let command = format!("{} boot {}", our_binary(site), arguments.map(escape::argument).join(" "));
    // Not `oneshot`, which would hold up the rest of the boot while models load.
    let service = vec![Line::new("Type", "exec"), Line::new("RemainAfterExit", "yes"), Line::new("ExecStart", command)];
    let target = if site.manager == Manager::System { "multi-user.target" } else { "default.target" };
    let head = head(site, format!("Starts the servers of fleet {}, one at a time", site.fleet));
    let sections = vec![("Unit", head), ("Service", service), ("Install", vec![Line::new("WantedBy", target)])];
    Unit { source: "fleet.yaml".into(), sections }
}

fn head(site: &Site, description: String) -> Vec<Line> {
    let mut lines = vec![Line::new("Description", description), Line::new(Site::MARKER, &site.fleet)];
    if site.manager == Manager::System {
        lines.extend([Line::new("Wants", "network-online.target"), Line::new("After", "network-online.target")]);
    }
    lines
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
    } else if OURS.contains(&name.as_str()) {
        Some((
            format!("fleet sets `{name}` itself"),
            "remove it; the other `service` keys say how the server is supervised",
        ))
    } else if name.starts_with("Environment") || name == "User" {
        Some((
            format!("`{name}` would not be checked here"),
            "use the key `env` for variables, and `service.user` for the account",
        ))
    } else if value.contains(char::is_control) || value.trim_end().ends_with('\\') {
        Some((
            format!("the value of `{name}` would run into the next line of the unit"),
            "write one line, or a list to repeat the directive",
        ))
    } else {
        None
    }
}
