//! What becomes of a unit's other directives.

use super::syntax::{Specifiers, UnitLine};
use crate::config::{Entry, Yaml};
use crate::import::command::StartCommand;
use crate::import::{Dropped, Escapes, InputPlace, InputReader, Result, Word, is_known, split};

/// Each list is of how names start.
const READ_ELSEWHERE: &str = "Environment WorkingDirectory X-Fleet";
const CARRIED: &str = "Nice CPU NUMA Memory IO Limit Tasks OOMScoreAdjust Allowed Slice Group SupplementaryGroups UMask \
                       IPAddress After Before Wants Requires BindsTo PartOf Conflicts Condition OnFailure";
const SUPERVISION: &str = "Type Restart Kill Timeout StartLimit PIDFile RemainAfterExit Watchdog Notify OOMPolicy ExecStop \
                           ExecReload SuccessExitStatus SendSIG RuntimeDirectory WantedBy RequiredBy Alias";
const LOGGING: &str = "Standard Syslog Log";
const HARDENING: &str = "Protect Private Restrict NoNewPrivileges Lock SystemCall Capability Ambient ReadOnly ReadWrite \
                         Inaccessible Bind Device DynamicUser MemoryDenyWriteExecute RemoveIPC";
/// As every unit of ours has them.
const SAME_AS_OURS: [(&str, &str); 3] =
    [("LimitMEMLOCK", "infinity"), ("LimitCORE", "0"), ("ExecStartPre", "-+nvidia-modprobe -u -c0")];
/// In a unit of ours, these come from the rest of the profile.
const ONLY_OURS: &str = "Description LoadCredential SupplementaryGroups CacheDirectory";

fn starts_with_any(name: &str, starts: &str) -> bool {
    starts.split_whitespace().any(|start| name.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start)))
}

/// Whether fleet wrote this unit.
pub fn is_ours(lines: &[UnitLine]) -> bool {
    lines.iter().any(|line| line.is("X-Fleet"))
}

/// A unit of ours has nothing that a profile would not give it again, so nothing in it is reported.
pub fn carry(reader: &mut InputReader, lines: &[UnitLine], specifiers: &Specifiers, server: &mut StartCommand) {
    let is_ours = is_ours(lines);
    let has_our_priority = is_ours && !lines.iter().any(|line| line.is("RestrictRealtime"));
    let is_after_mounts =
        |line: &UnitLine| line.is("After") && line.value.split(' ').all(|unit| unit.ends_with(".mount"));
    let own_mounts = lines.iter().position(is_after_mounts).filter(|_| is_ours);
    for (_, line) in
        lines.iter().enumerate().filter(|(index, line)| line.section != "container" && Some(*index) != own_mounts)
    {
        if !reader.spend(server.keys.len() * size_of::<UnitLine>()) {
            break;
        }
        let (name, value) = (line.name.as_str(), specifiers.fill(&line.value));
        let is_network = value.split_whitespace().all(|unit| unit.starts_with("network") && unit.ends_with(".target"));
        let is_ours_too = SAME_AS_OURS.contains(&(name, &value))
            || (is_ours && starts_with_any(name, ONLY_OURS))
            || (has_our_priority && [("LimitRTPRIO", "90"), ("LimitNICE", "-20")].contains(&(name, &value)));
        let reason = match name {
            _ if line.is("ExecStart") || starts_with_any(name, READ_ELSEWHERE) || is_ours_too => continue,
            _ if line.is("Description") || line.is("Documentation") => {
                server.about.extend(is_known(&value).then(|| value.to_string()));
                continue;
            }
            _ if line.is("User") && is_known(&value) => {
                server.add_key(&["service"], Entry::new("user", Yaml::text(value.as_str())), &line.place);
                continue;
            }
            _ if starts_with_any(name, SUPERVISION) || is_network => "fleet supervises the server itself",
            _ if starts_with_any(name, LOGGING) => "`fleet logs` has the server's output",
            _ if starts_with_any(name, HARDENING) && !line.is("BindsTo") => "fleet locks its units down itself",
            _ if starts_with_any(name, CARRIED) || is_ours => {
                add_directive(server, line);
                continue;
            }
            _ => "if it is still needed, put it under `service.unit`",
        };
        if !is_ours {
            reader.note(Dropped, &line.place, format!("`{name}`: {reason}"));
        }
    }
}

fn add_directive(server: &mut StartCommand, line: &UnitLine) {
    let value = Yaml::text(line.value.as_str());
    match server.keys.iter_mut().find(|key| key.entry.key == line.name).map(|key| &mut key.entry.value) {
        Some(Yaml::List(values)) => values.push(value),
        Some(first) => *first = Yaml::List(vec![first.clone(), value]),
        None => server.add_key(&["service", "unit"], Entry::new(&line.name, value), &line.place),
    }
}

/// The `podman run` that a `[Container]` section stands for. See podman-systemd.unit(5).
pub fn quadlet(lines: &[UnitLine], specifiers: &Specifiers) -> Result<Option<(Vec<Word>, InputPlace)>> {
    let lines: Vec<&UnitLine> = lines.iter().filter(|line| line.section == "container").collect();
    let Some(image) = lines.iter().rfind(|line| line.is("Image")) else { return Ok(None) };
    let (mut words, mut command) = (["podman", "run"].map(|word| Word::new(word, &image.place)).to_vec(), Vec::new());
    for line in lines.iter().filter(|line| !line.is("Image")) {
        let values = split(&line.value, Escapes::Systemd)?.into_iter().map(|word| specifiers.fill(&word));
        let name = line.name.to_ascii_lowercase();
        let option = match name.as_str() {
            "exec" | "podmanargs" => {
                if name == "exec" { &mut command } else { &mut words }.extend(values);
                continue;
            }
            "publishport" => "publish",
            "environment" => "env",
            "environmentfile" => "env-file",
            "adddevice" => "device",
            "workingdir" => "workdir",
            "containername" => "name",
            "addcapability" => "cap-add",
            same => same,
        };
        words.extend(values.flat_map(|value| [Word::new(format!("--{option}"), &line.place), value]));
    }
    Ok(Some(([words, vec![image.value.clone()], command].concat(), image.place.clone())))
}
