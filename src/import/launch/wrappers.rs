//! Programs that start another: what each means for a profile, and where its own arguments end.

use super::{follow, shell_text};
use crate::config::{Entry, Yaml, profile_shape};
use crate::import::command::{EnvVar, StartCommand};
use crate::import::programs::{SHELLS, acts_as_server, has_model, is_script, is_serve, is_server_name, is_setting};
use crate::import::{InputReader, Review, Unknown, Word, is_among, is_known, path, programs};
use crate::llama::Backend;

/// They only keep a server alive, or its output flowing, as a unit does.
const KEEPERS: &str = "exec command nohup setsid time stdbuf unbuffer screen tmux caffeinate tini dumb-init daemonize";
const OTHERS: &str = "env sudo doas nice ionice numactl prlimit systemd-run systemd-inhibit";
/// They take something before the command, such as an account or a time.
const WITH_OPERANDS: &str = "su runuser gosu chrt taskset timeout flock ssh conda micromamba tmux";

fn is_wrapper(name: &str) -> bool {
    [KEEPERS, OTHERS, WITH_OPERANDS].iter().any(|names| is_among(name, names))
}

/// Where the wrapped command starts, if this is a wrapper. That is told by the command, as options are endless.
pub fn inner_command(words: &[Word]) -> Option<usize> {
    let wrapper = path::file_name(&words[0]);
    let is_operand = |word: &Word| !word.starts_with('-') && word.assignment().is_none();
    // A word that cannot be an option's value is the command, whatever follows: `sudo systemctl stop llama-server`.
    let is_command = |index: &usize| is_operand(&words[*index]) && !words[index - 1].starts_with('-');
    let latest = (1..words.len()).find(is_command).filter(|_| is_wrapper(wrapper) && !is_among(wrapper, WITH_OPERANDS));
    let starts = 1..latest.map_or(words.len().min(64), |index| index + 1);
    let first = |is_start: &dyn Fn(&[Word]) -> bool| starts.clone().find(|index| is_start(&words[*index..]));
    if !is_wrapper(wrapper) {
        return first(&|rest| is_server_name(&rest[0]) && has_model(rest)).filter(|_| !acts_as_server(words));
    }
    let is_named = |rest: &[Word]| {
        let name = path::file_name(&rest[0]);
        let has_flags = rest.get(1).is_none_or(|next| is_setting(next) || next.starts_with("--") || !is_known(next));
        let is_program = is_wrapper(name)
            || is_among(name, SHELLS)
            || name == "llama-swap"
            || programs::is_container_run(rest)
            || is_serve(rest);
        is_line(&rest[0], wrapper)
            || (is_operand(&rest[0]) && (is_program || is_script(name) || (is_server_name(name) && has_flags)))
    };
    first(&is_named)
        .or_else(|| first(&|rest| is_operand(&rest[0]) && acts_as_server(rest)))
        .or(latest)
        .or_else(|| first(&|rest| is_operand(&rest[0]) && rest[0].contains('/')))
}

/// Whether the wrapper hands this word to a shell.
fn is_line(word: &Word, wrapper: &str) -> bool {
    is_among(wrapper, "tmux su runuser ssh flock") && word.trim().contains(' ')
}

pub fn unwrap(reader: &mut InputReader, outer: StartCommand, start: usize) {
    let (name, options) = (path::file_name(&outer.words[0]), &outer.words[1..start]);
    let (mut inner, place) = (outer.running(&outer.words[start..]), outer.words[0].place());
    if is_among(name, "env sudo systemd-run") {
        let assignments =
            options.iter().filter_map(|word| word.part(word.trim_start_matches("--setenv=")).assignment());
        assignments.for_each(|(name, value)| inner.set(EnvVar::explicit(&name, value)));
    }
    if let Some(folder) = option(options, "-C --chdir").filter(|_| name == "env") {
        inner.folder.path = path::join(&inner.folder.path, &folder);
    }
    if let Some(user) =
        option(options, "-u --user").filter(|user| is_among(name, "sudo doas runuser") && is_known(user))
    {
        inner.add_key(&["service"], Entry::new("user", Yaml::text(user)), &place);
    }
    let directives = directives(name, options);
    for (directive, value) in directives.iter().flatten() {
        inner.add_key(&["service", "unit"], Entry::new(*directive, Yaml::text(value)), &place);
    }
    let has_started = if is_line(&inner.words[0], name) {
        let starts = reader.starts;
        shell_text(reader, &inner.words[0], &inner.running(&outer.words[..1]));
        reader.starts > starts
    } else {
        follow(reader, inner)
    };
    if has_started && name == "ssh" {
        reader.note(Review, &place, "`ssh` ran the server on another machine; check the profile's `host`");
    } else if has_started && directives.is_none() && !is_among(name, KEEPERS) && !is_among(name, "env sudo doas") {
        let message = format!("`{name}` wrapped the server; a directive under `service.unit` may do the same");
        reader.note(Review, &place, message);
    }
}

/// The value of an option, in any of its spellings.
fn option(options: &[Word], spellings: &str) -> Option<String> {
    options.iter().enumerate().find_map(|(index, word)| {
        let rest = spellings.split(' ').find_map(|spelling| word.strip_prefix(spelling))?;
        Some(if rest.is_empty() { options.get(index + 1)?.to_string() } else { rest.trim_start_matches('=').into() })
    })
}

/// The directives that do all that a wrapper did, if there are any.
fn directives(wrapper: &str, options: &[Word]) -> Option<Vec<(&'static str, String)>> {
    let is_list = |text: &String| text.chars().all(|c| c.is_ascii_digit() || ",-".contains(c));
    let found = match wrapper {
        "nice" if options.is_empty() => vec![("Nice", "10".into())],
        "nice" => vec![("Nice", option(options, "-n --adjustment").filter(is_list)?)],
        "taskset" => vec![("CPUAffinity", option(options, "-c --cpu-list").filter(is_list)?)],
        "numactl" => {
            let nodes = |spellings| option(options, spellings).filter(|nodes| is_list(nodes) || nodes == "all");
            let policies =
                [("interleave", "-i --interleave"), ("bind", "-m --membind"), ("preferred", "-p --preferred")];
            let policy = policies.into_iter().find_map(|(policy, spellings)| Some((policy, nodes(spellings)?)));
            let is_on_those_nodes =
                policy.as_ref().is_some_and(|(_, mask)| Some(mask) == nodes("-N --cpunodebind").as_ref());
            let cpus = nodes("-C --physcpubind").filter(is_list).or(is_on_those_nodes.then(|| "numa".into()));
            let understood = usize::from(policy.is_some()) + usize::from(cpus.is_some());
            if understood < options.iter().filter(|word| word.starts_with('-') && word.as_str() != "--").count() {
                return None;
            }
            let memory =
                policy.into_iter().flat_map(|(policy, mask)| [("NUMAPolicy", policy.into()), ("NUMAMask", mask)]);
            memory.chain(cpus.map(|cpus| ("CPUAffinity", cpus))).collect()
        }
        _ => return None,
    };
    Some(found)
}

/// `fleet supervise`, in a unit that `fleet render` wrote.
pub fn supervisor(reader: &mut InputReader, outer: StartCommand) {
    let options: Vec<&[Word]> = outer.words[2..].chunks_exact(2).take_while(|pair| pair[0].as_str() != "--").collect();
    let mut inner = outer.running(outer.words.get(options.len() * 2 + 3..).unwrap_or_default());
    let service = profile_shape().fields().iter().filter(|field| field.name == "service");
    let service: Vec<_> = service.flat_map(|field| field.shape.fields()).collect();
    for pair in options {
        let (name, value) = (pair[0].trim_start_matches('-').replace('-', "_"), &pair[1]);
        match (name.as_str(), value.assignment()) {
            ("private" | "image", _) => {
                let message =
                    "its keys or its image are not in this unit; take its profile from the fleet that wrote it";
                return reader.note(Review, &outer.place, message);
            }
            ("name", _) => inner.variant = Some(value.to_string()),
            ("backend", _) => inner.backend = Backend::named(value),
            ("gpus", _) => inner.set(EnvVar::explicit("GPU_DEVICE_ORDINAL", value.clone())),
            ("env", Some((name, value))) => inner.set(EnvVar::explicit(&name, value)),
            ("env_file", Some((name, file))) => {
                inner.set(EnvVar::explicit(&name, file.with_text(Unknown::Contents(file.to_string()).to_text())));
            }
            _ if service.iter().any(|field| field.name == name && field.default != Some(value)) && is_known(value) => {
                inner.add_key(&["service"], Entry::new(name, Yaml::text(value.as_str())), &value.place());
            }
            _ => {}
        }
    }
    if !inner.words.is_empty() {
        inner.is_ours = true;
        reader.add(inner);
    }
}
