//! A server in a container: `docker run`, and the parts that Compose files share with it.

use super::{follow, server};
use crate::config::{Engine, Entry, Yaml};
use crate::import::command::{Container, EnvVar, Folder, Named, Published, StartCommand};
use crate::import::formats::env;
use crate::import::programs::acts_as_server;
use crate::import::{Dropped, InputReader, Review, Unknown, Word, is_among, is_known, path};
use crate::llama::{Backend, Key};

/// The options of `docker run` that take no value.
const SWITCHES: &str = "--rm --detach --interactive --tty --init --privileged --read-only --replace --publish-all \
                        --no-healthcheck --oom-kill-disable --quiet";
/// Options whose work the supervisor does.
const NEEDLESS: &str = "restart pull pull_policy imagePullPolicy tty stdin_open init expose networks hostname ipc \
                        shm_size security_opt securityContext cap_add cap_drop group_add privileged read_only runtime \
                        healthcheck livenessProbe readinessProbe startupProbe logging log_driver log_opt labels label \
                        ulimit ulimits platform extra_hosts";

/// A container as its options describe it.
#[derive(Default)]
pub struct ContainerRun {
    /// Its words are the command, and its variables those inside.
    pub inner: StartCommand,
    pub container: Container,
    pub entrypoint: Vec<Word>,
    /// Where relative paths on the host start.
    host_folder: String,
    /// Reported only if it turns out to be a server.
    ignored: Vec<Word>,
}

impl ContainerRun {
    pub fn new(outer: &StartCommand) -> ContainerRun {
        // The working folder of llama.cpp's own images.
        let inner = StartCommand { words: Vec::new(), env: Vec::new(), folder: Folder::known("/app"), ..outer.clone() };
        ContainerRun { inner, host_folder: outer.folder.path.clone(), ..ContainerRun::default() }
    }

    /// Of `SOURCE:TARGET[:MODE]`.
    pub fn source_and_target(text: &Word) -> Option<(Word, Word)> {
        let mut parts = text.split(':').map(|part| text.part(part));
        parts.next().zip(parts.next())
    }

    pub fn mount(&mut self, source: &Word, target: &str) {
        let path = match self.container.engine {
            _ if !is_known(source) || source.starts_with(['/', '.', '~']) => path::join(&self.host_folder, source),
            Some(Engine::Podman) => format!("/var/lib/containers/storage/volumes/{source}/_data"),
            _ => format!("/var/lib/docker/volumes/{source}/_data"),
        };
        self.container.mounts.retain(|(earlier, _)| earlier != target);
        self.container.mounts.push((target.into(), source.with_text(path)));
    }

    /// `[[ADDRESS:]OUTER:]INNER[/tcp]`.
    pub fn publish(&mut self, text: &Word) {
        let mut parts = text.trim_end_matches("/tcp").rsplitn(3, ':');
        if let (Some(inner), Some(outer)) = (parts.next(), parts.next()) {
            let bind = text.with_text(parts.next().unwrap_or("0.0.0.0").trim_matches(['[', ']']));
            self.container.ports.push(Published { bind, outer: text.with_text(outer), inner: text.with_text(inner) });
        }
    }

    /// `all`, a count, or `device=0,1`.
    pub fn gpus(&mut self, text: &Word) {
        let first = |count: u8| (0..count).map(|index| index.to_string()).collect::<Vec<_>>().join(",");
        let request = text.trim_matches(['"', '\'']);
        self.container.gpus = match request.split_once("device=") {
            Some((_, devices)) => Some(text.with_text(devices)),
            None if !is_known(text) => Some(text.clone()),
            None => request.parse().ok().map(|count| text.with_text(first(count))),
        };
        self.container.backend = Some(Backend::Cuda);
    }

    /// A file under `/dev`, or a CDI name such as `nvidia.com/gpu=1`.
    pub fn device(&mut self, device: &Word) {
        if let Some(cards) = device.strip_prefix("nvidia.com/gpu=") {
            let earlier = self.container.gpus.as_ref().map_or(String::new(), |cards| format!("{cards},"));
            self.gpus(&device.with_text(format!("device={earlier}{cards}")));
        } else if device.starts_with("/dev/kfd") || device.starts_with("amd.com/gpu") {
            self.container.backend = Some(Backend::Rocm);
        } else if device.starts_with("/dev/dri") {
            self.container.backend.get_or_insert(Backend::Vulkan);
        } else {
            self.ignored.push(device.clone());
        }
    }

    pub fn env_file(&mut self, reader: &mut InputReader, file: &Word) {
        if let Some(text) = reader.open_settings(&path::join(&self.host_folder, file), &file.place()) {
            env::literal_variables(reader, &text).into_iter().for_each(|variable| self.inner.set(variable));
        }
    }

    /// A limit becomes a directive. Any other option is reported.
    pub fn other(&mut self, option: &Word, value: &Word) {
        match limit(option.trim_start_matches('-'), value) {
            Some((name, text)) => {
                self.inner.add_key(&["service", "unit"], Entry::new(name, Yaml::text(text)), &option.place())
            }
            None => self.ignored.push(option.clone()),
        }
    }

    /// Returns whether it is a server.
    pub fn start(self, reader: &mut InputReader) -> bool {
        let ContainerRun { mut inner, container, entrypoint, ignored, .. } = self;
        let (image, place, starts) = (container.image.clone(), inner.place.clone(), reader.starts);
        inner.container = Some(container);
        // The `full` image chooses its tool by the first argument.
        if inner.words.first().is_some_and(|word| ["--server", "-s"].contains(&word.as_str())) {
            inner.words.remove(0);
        }
        inner.words.splice(..0, entrypoint);
        let has_program = inner.words.first().is_some_and(|word| !word.starts_with('-'));
        if image.contains("llama-swap") && !has_program {
            let config =
                if image.contains("unified") { "/etc/llama-swap/config/config.yaml" } else { "/app/config.yaml" };
            inner.words.splice(..0, ["llama-swap", "-config", config].map(|word| image.with_text(word)));
        }
        if is_upstream_image(&image) && inner.variable("LLAMA_ARG_HOST").is_none() {
            inner.named.insert(0, Named::new(Key::Bind, image.with_text("0.0.0.0")));
        }
        if inner.words.first().is_some_and(|word| !word.starts_with('-')) {
            let notes = reader.notes.len();
            if !follow(reader, inner) {
                // What could not be read may have been a server.
                let unread = Vec::from_iter(reader.notes.drain(notes..).filter(|note| note.kind == Review));
                reader.notes.extend(unread.into_iter().filter(|_| image.contains("llama")));
            }
        } else {
            inner.words.insert(0, Word::new("server", &place));
            let is_named =
                ["llama.cpp", "llama-cpp", "llamacpp", "llama-server"].iter().any(|name| image.contains(name));
            if (is_named && !image.contains("python")) || inner.has_server_variables() || acts_as_server(&inner.words) {
                server(reader, inner);
            }
        }
        if reader.starts == starts {
            return false;
        }
        for option in &ignored {
            let reason = match is_among(&option.trim_start_matches('-').replace('-', "_"), NEEDLESS) {
                true => "fleet runs the container itself",
                false => "a profile has no such key",
            };
            reader.note(Dropped, &option.place(), format!("`{option}`: {reason}"));
        }
        true
    }
}

pub fn is_upstream_image(image: &str) -> bool {
    ["ggml-org/llama.cpp", "ggerganov/llama.cpp"].iter().any(|name| image.contains(name))
}

/// The directive for a limit, under any of the names that `docker run`, Compose and Kubernetes have for it.
fn limit(option: &str, value: &str) -> Option<(&'static str, String)> {
    let digits = value.trim_end_matches(char::is_alphabetic);
    let (amount, unit) = (digits.parse::<f64>().ok().filter(|amount| *amount > 0.0), &value[digits.len()..]);
    match option {
        "cpus" | "cpu" => Some(("CPUQuota", format!("{:.0}%", amount? * if unit == "m" { 0.1 } else { 100.0 }))),
        "memory" | "mem_limit" | "m" => {
            Some(("MemoryMax", format!("{}{}", amount?, unit.to_ascii_uppercase().trim_end_matches(['I', 'B']))))
        }
        "cpuset" | "cpuset-cpus" if is_known(value) && !value.is_empty() => Some(("AllowedCPUs", value.into())),
        _ => None,
    }
}

pub fn run_command(reader: &mut InputReader, outer: StartCommand) {
    let mut run = ContainerRun::new(&outer);
    run.container.engine = Engine::named(path::file_name(&outer.words[0]));
    let mut is_removed = false;
    let mut words = outer.words.iter().skip_while(|word| word.as_str() != "run").skip(1).peekable();
    while let Some(word) = words.next_if(|word| word.starts_with('-')) {
        is_removed |= word.as_str() == "--rm";
        let is_switches = word[1..].chars().all(|letter| "ditPq".contains(letter));
        let (option, value) = match word.split_once('=') {
            Some((option, value)) => (option, word.part(value)),
            None if is_switches || is_among(word, SWITCHES) => continue,
            None => (word.as_str(), words.next().cloned().unwrap_or_default()),
        };
        match option {
            "-v" | "--volume" => {
                ContainerRun::source_and_target(&value).iter().for_each(|(source, target)| run.mount(source, target))
            }
            "--name" => run.container.name = Some(value),
            "-p" | "--publish" => run.publish(&value),
            "--mount" => {
                let field = |names| {
                    value.split(',').find_map(|field| field.split_once('=').filter(|(name, _)| is_among(name, names)))
                };
                if let Some(((_, source), (_, target))) = field("source src").zip(field("target dst destination")) {
                    run.mount(&value.part(source), target);
                }
            }
            "-e" | "--env" => {
                let passed_on = || {
                    reader.usage.read(&value);
                    let unset = value.with_text(Unknown::Unset(format!("${value}")).to_text());
                    (value.to_string(), outer.variable(&value).cloned().unwrap_or(unset))
                };
                let (name, value) = value.assignment().unwrap_or_else(passed_on);
                run.inner.set(EnvVar::explicit(&name, value));
            }
            "--env-file" => run.env_file(reader, &value),
            "--gpus" => run.gpus(&value),
            "--device" => run.device(&value),
            "--network" | "--net" => run.container.has_host_network = value.as_str() == "host",
            "--entrypoint" => run.entrypoint = vec![value],
            "-w" | "--workdir" => run.inner.folder = Folder::known(value.as_str()),
            _ => run.other(&word.with_text(option), &value),
        }
    }
    run.container.name.take_if(|_| is_removed);
    run.container.image = words.next().cloned().unwrap_or_default();
    run.inner.words = words.cloned().collect();
    if !run.start(reader) {
        reader.note(Dropped, &outer.place, "this container does not run llama-server");
    }
}
