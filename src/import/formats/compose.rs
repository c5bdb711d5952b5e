//! A Compose file: each service that runs llama-server.

use super::env;
use super::yaml::{self, ForeignNode};
use crate::config::Engine;
use crate::import::command::{EnvVar, Folder, StartCommand};
use crate::import::launch::container::ContainerRun;
use crate::import::shell::{PLAIN, Shell};
use crate::import::{Assumed, Dropped, Escapes, InputReader, Result, Review, Word, path, split};

pub fn read(reader: &mut InputReader, root: ForeignNode, caller: &StartCommand) -> Result<()> {
    let mut project = StartCommand { folder: Folder::known(&caller.folder.path), ..caller.clone() };
    let dot_env = path::join(&project.folder.path, ".env");
    if reader.locate(&dot_env, &caller.place).is_some()
        && let Some(text) = reader.open_settings(&dot_env, &caller.place)
    {
        env::variables(reader, &text, caller).into_iter().for_each(|variable| project.set(variable));
    }
    let named = project.variable("COMPOSE_PROJECT_NAME").cloned().or(root.text("name"));
    let name = named.as_deref().unwrap_or(path::file_name(&project.folder.path)).to_ascii_lowercase();
    read_services(reader, root, &project, &name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c), ""))
}

fn services(root: ForeignNode) -> Vec<(Word, ForeignNode)> {
    let is_part = root.get("include").is_none();
    root.get("services").or(is_part.then_some(root)).map(ForeignNode::pairs).unwrap_or_default()
}

fn base_of(service: ForeignNode) -> Option<Word> {
    service.text("extends").or_else(|| service.get("extends")?.text("service"))
}

/// Engines name a project's containers, images and volumes after `prefix`.
fn read_services(reader: &mut InputReader, root: ForeignNode, project: &StartCommand, prefix: &str) -> Result<()> {
    let services = services(root);
    let bases = Vec::from_iter(services.iter().filter_map(|(_, service)| base_of(*service)));
    for (name, service) in &services {
        let mut reading = Service { reader, run: ContainerRun::new(&project.titled(name)), project, root, prefix };
        reading.run.container.name = Some(name.with_text(format!("{prefix}-{name}-1")));
        reading.keys(root, *service)?;
        let (mut run, earlier) = (reading.run, reader.found.len());
        let is_built_here = run.container.image.is_empty();
        if is_built_here {
            run.container.image = name.with_text(format!("{prefix}-{name}"));
        }
        if !run.start(reader) {
            reader.note(Dropped, &name.place(), format!("`{name}`: not a llama-server"));
        } else if bases.contains(name) && reader.found[earlier..].iter().all(|server| !server.names_model()) {
            reader.found.truncate(earlier);
            reader.note(Dropped, &name.place(), format!("`{name}`: only a base for other services"));
        } else if is_built_here {
            reader.note(
                Assumed,
                &name.place(),
                format!("the image `{prefix}-{name}`, as Compose names what it builds"),
            );
        }
    }
    for file in root.list("include").into_iter().flat_map(|item| item.get("path").unwrap_or(item).words()) {
        let folder = Folder::known(path::parent(&path::join(&project.folder.path, &file)));
        let included = StartCommand { folder, ..project.clone() };
        in_file(reader, project, &file, |reader, root| read_services(reader, root, &included, prefix))?;
    }
    Ok(())
}

/// Reads on in another Compose file.
fn in_file(
    reader: &mut InputReader,
    project: &StartCommand,
    name: &Word,
    read: impl FnOnce(&mut InputReader, ForeignNode) -> Result<()>,
) -> Result<()> {
    let Some(text) = reader.open_settings(&path::join(&project.folder.path, name), &name.place()) else {
        return Ok(());
    };
    let file = &text.first_place().at(0);
    let node = &yaml::parse(&text, file)?;
    if reader.descend() {
        read(reader, ForeignNode { node, file })?;
        reader.ascend();
    }
    Ok(())
}

struct Service<'s, 'f> {
    reader: &'s mut InputReader<'f>,
    /// Its variables are those that `${NAME}` reads.
    project: &'s StartCommand,
    root: ForeignNode<'s>,
    prefix: &'s str,
    run: ContainerRun,
}

impl Service<'_, '_> {
    /// Those of its base first. `file` is the one that it is in.
    fn keys(&mut self, file: ForeignNode, service: ForeignNode) -> Result<()> {
        if let Some(base) = base_of(service).filter(|_| self.reader.descend()) {
            let Service { reader, project, root, prefix, run } = self;
            let mut read = |reader: &mut InputReader, file: ForeignNode| {
                let Some((_, found)) = services(file).into_iter().find(|(name, _)| *name == base) else {
                    reader.note(Review, &base.place(), format!("there is no service `{base}` to extend"));
                    return Ok(());
                };
                let mut inner = Service { reader, project, root: *root, prefix, run: std::mem::take(run) };
                inner.keys(file, found).map(|()| *run = inner.run)
            };
            match service.get("extends").and_then(|extends| extends.text("file")) {
                Some(other) => in_file(reader, project, &other, read)?,
                None => read(reader, file)?,
            }
            self.reader.ascend();
        }
        service.pairs().into_iter().try_for_each(|(key, value)| self.key(&key, value))
    }

    fn key(&mut self, key: &Word, value: ForeignNode) -> Result<()> {
        match key.to_ascii_lowercase().as_str() {
            "image" => self.run.container.image = self.text(Some(value)).unwrap_or_default(),
            "container_name" => self.run.container.name = self.text(Some(value)),
            // Only the engine that built it has it.
            "build" => self.run.container.engine = Some(Engine::Docker),
            "command" => self.run.inner.words = self.command(value)?,
            "entrypoint" => self.run.entrypoint = self.command(value)?,
            "working_dir" => self.run.inner.folder = Folder::known(self.text(Some(value)).unwrap_or_default().as_str()),
            "network_mode" => {
                self.run.container.has_host_network = value.word().is_some_and(|mode| mode.as_str() == "host")
            }
            "environment" => self.environment(value),
            "env_file" => {
                for item in value.items() {
                    if let Some(file) = self.text(item.get("path").or(Some(item))) {
                        self.run.env_file(self.reader, &file);
                    }
                }
            }
            "volumes" => value.items().into_iter().for_each(|volume| self.volume(volume)),
            "ports" => value.items().into_iter().for_each(|port| self.port(port)),
            "gpus" => value.items().into_iter().for_each(|request| self.gpus(request)),
            "devices" => {
                for device in value.items() {
                    let device = self.text(device.get("source").or(Some(device)));
                    device.iter().for_each(|device| self.run.device(device));
                }
            }
            "deploy" => self.deploy(value),
            "extends" => {}
            _ => self.other(key, value),
        }
        Ok(())
    }

    fn other(&mut self, key: &Word, value: ForeignNode) {
        let value = self.text(Some(value)).unwrap_or_default();
        self.run.other(key, &value);
    }

    fn text(&mut self, item: Option<ForeignNode>) -> Option<Word> {
        Some(self.interpolate(&item?.word()?))
    }

    /// As a shell does it, but `$$` is a dollar sign and nothing is ever run.
    fn interpolate(&mut self, text: &Word) -> Word {
        if !text.contains('$') || !self.reader.spend(self.project.weight()) {
            return text.clone();
        }
        let escaped = text.substitute('$', |rest| match rest.chars().next()? {
            '$' => Some((1, Word::unplaced("\\$"))),
            '(' => Some((0, Word::unplaced("\\$"))),
            _ => None,
        });
        Shell::new(self.reader, self.project).interpolate(&escaped, PLAIN).unwrap_or_else(|_| text.clone())
    }

    fn command(&mut self, value: ForeignNode) -> Result<Vec<Word>> {
        let words: Vec<Word> = value.words().iter().map(|word| self.interpolate(word)).collect();
        if value.is_list() { Ok(words) } else { split(&Word::join(&words, " "), Escapes::Posix) }
    }

    /// A name alone takes the project's value.
    fn environment(&mut self, value: ForeignNode) {
        let listed = value.words().into_iter().map(|word| match word.assignment() {
            Some((name, value)) => (word.with_text(name), Some(value)),
            None => (word, None),
        });
        for (name, value) in listed.chain(value.pairs().into_iter().map(|(name, value)| (name, value.word()))) {
            let value = self.interpolate(&value.unwrap_or_else(|| name.with_text(format!("${{{}}}", name.as_str()))));
            self.run.inner.set(EnvVar::explicit(&name, value));
        }
    }

    fn volume(&mut self, volume: ForeignNode) {
        let short = self.text(Some(volume)).and_then(|text| ContainerRun::source_and_target(&text));
        let Some((source, target)) =
            short.or_else(|| self.text(volume.get("source")).zip(self.text(volume.get("target"))))
        else {
            return;
        };
        let source = match self.root.at(&["volumes", &source]) {
            Some(declared) => match self.text(declared.at(&["driver_opts", "device"]).or(declared.get("name"))) {
                Some(elsewhere) => elsewhere,
                None if declared.switch("external") == Some(true) => source,
                None => source.with_text(format!("{}_{source}", self.prefix)),
            },
            None => source,
        };
        self.run.mount(&source, &target);
    }

    fn port(&mut self, port: ForeignNode) {
        let parts = [Some(port), port.get("host_ip"), port.get("published"), port.get("target")];
        let parts: Vec<Word> = parts.into_iter().filter_map(|part| self.text(part)).collect();
        self.run.publish(&Word::join(&parts, ":"));
    }

    fn deploy(&mut self, deploy: ForeignNode) {
        let resources = deploy.get("resources");
        let devices = resources.and_then(|resources| resources.get("reservations")?.get("devices"));
        devices.into_iter().flat_map(ForeignNode::items).for_each(|request| self.gpus(request));
        let limits = deploy.at(&["resources", "limits"]);
        for (key, value) in [Some(deploy), resources, limits].into_iter().flatten().flat_map(ForeignNode::pairs) {
            if !["resources", "reservations", "limits"].contains(&key.as_str()) {
                self.other(&key, value);
            }
        }
    }

    fn gpus(&mut self, request: ForeignNode) {
        let ids = request.get("device_ids").map(ForeignNode::words).unwrap_or_default();
        let ids = self.interpolate(&Word::join(&ids, ","));
        match self.text(request.get("count").or(Some(request))) {
            _ if ids.contains('=') => ids.split(',').for_each(|device| self.run.device(&ids.part(device))),
            _ if !ids.is_empty() => self.run.gpus(&ids.with_text(format!("device={ids}"))),
            count => self.run.gpus(&count.unwrap_or_default()),
        }
    }
}
