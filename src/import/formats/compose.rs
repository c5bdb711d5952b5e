//! A Compose file: each service that runs llama-server.

use super::env;
use super::yaml::ForeignNode;
use crate::import::command::{EnvVar, Folder, StartCommand};
use crate::import::launch::container::ContainerRun;
use crate::import::shell::{PLAIN, Shell};
use crate::import::{Dropped, Escapes, InputReader, Result, Review, Word, path, split};

pub fn read(reader: &mut InputReader, root: ForeignNode, caller: &StartCommand) -> Result<()> {
    let mut project = StartCommand { folder: Folder::known(&caller.folder.path), ..caller.clone() };
    let dot_env = path::join(&project.folder.path, ".env");
    if reader.locate(&dot_env, &caller.place).is_some()
        && let Some(text) = reader.open_settings(&dot_env, &caller.place)
    {
        env::variables(reader, &text, caller).into_iter().for_each(|variable| project.set(variable));
    }
    for (name, service) in root.get("services").map(ForeignNode::pairs).unwrap_or_default() {
        let mut reading = Service { reader, run: ContainerRun::new(&project.titled(&name)), project: &project };
        service.pairs().into_iter().try_for_each(|(key, value)| reading.key(&key, value))?;
        if !reading.run.start(reader) {
            reader.note(Dropped, &name.place(), format!("`{name}`: not a llama-server"));
        }
    }
    for (key, _) in root.pairs().iter().filter(|(key, _)| key.as_str() == "include") {
        reader.note(Review, &key.place(), "`include` was not followed; import those files too");
    }
    Ok(())
}

struct Service<'s, 'f> {
    reader: &'s mut InputReader<'f>,
    /// Its variables are those that `${NAME}` reads.
    project: &'s StartCommand,
    run: ContainerRun,
}

impl Service<'_, '_> {
    fn key(&mut self, key: &Word, value: ForeignNode) -> Result<()> {
        match key.to_ascii_lowercase().as_str() {
            "image" => self.run.container.image = self.text(Some(value)).unwrap_or_default(),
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
            "deploy" => self.deploy(value),
            "extends" => self.reader.note(Review, &key.place(), EXTENDS),
            _ => self.run.ignore(key, &key.place()),
        }
        Ok(())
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
        if let Some(short) = self.text(Some(volume)) {
            self.run.volume(&short);
        } else if let Some((source, target)) = self.text(volume.get("source")).zip(self.text(volume.get("target"))) {
            self.run.mount(&source, &target);
        }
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
        let keys = deploy.pairs().into_iter().chain(resources.into_iter().flat_map(ForeignNode::pairs));
        for (key, _) in keys.filter(|(key, _)| !["resources", "reservations"].contains(&key.as_str())) {
            self.run.ignore(&key, &key.place());
        }
    }

    fn gpus(&mut self, request: ForeignNode) {
        let ids = request.get("device_ids").map(ForeignNode::words).unwrap_or_default();
        let ids = self.interpolate(&Word::join(&ids, ","));
        match self.text(request.get("count").or(Some(request))) {
            _ if !ids.is_empty() => self.run.gpus(&ids.with_text(format!("device={ids}"))),
            count => self.run.gpus(&count.unwrap_or_default()),
        }
    }
}

const EXTENDS: &str = "`extends` was not followed; import what `docker compose config` prints instead";
