//! Paths and ports as the host sees them, and not as a working folder or a container did.

use super::{ImportedServer, Stated, known};
use crate::base::address::is_loopback;
use crate::import::command::{Container, StartCommand};
use crate::import::{Assumed, Review, Word, path, unknown, with_home};
use crate::llama::{Key, Value, is_remote};

impl ImportedServer {
    pub(super) fn see_from_host(&mut self, origin: &StartCommand) {
        let mut assumed = None;
        for (key, stated) in &mut self.settings {
            let Some((role, value)) = key.setting().kind.file_role().zip(stated.value.clone().ok()) else { continue };
            let locate = |item: &Value| {
                let text = item.to_string();
                let (file, scale) = role.split_scale(&text);
                if is_remote(file) {
                    return Ok(item.clone());
                } else if path::is_relative(file) && origin.folder.is_assumed {
                    assumed = stated.places.last().cloned();
                }
                on_host(origin, file).map(|file| Value::Text(file + scale))
            };
            stated.value = value.map_items(locate);
        }
        self.locate_extra_args(origin);

        let program = origin.words.first().filter(|word| !word.is_empty());
        let is_hosts = |program: &Word| program.contains('/') && on_host(origin, program).is_ok();
        if let Some(container) = origin.container.as_ref().filter(|_| !program.is_some_and(is_hosts)) {
            self.image = Some(known(&container.image).map(str::to_owned));
        } else if let Some(program) = program {
            let is_path = program.contains('/');
            match if is_path { on_host(origin, program) } else { known(program).map(Into::into) } {
                Ok(path) => self.program = Some(path),
                Err(cause) => self.note(Review, &program.place(), format!("the binary is not known: {cause}")),
            }
            if self.program.is_some() && is_path && path::is_relative(program) && origin.folder.is_assumed {
                assumed.get_or_insert(program.place());
            }
        }
        if let Some(place) = assumed {
            self.note(Assumed, &place, format!("relative paths start at {}", origin.folder.path));
        }
        if let Some(container) = origin.container.as_ref().filter(|_| origin.behind.is_none()) {
            self.publish(container);
        }
    }

    /// Nothing says which of these values are paths, but their look.
    fn locate_extra_args(&mut self, origin: &StartCommand) {
        let is_path = |word: &str| {
            word.starts_with("./") || word.starts_with("../") || (word.starts_with('/') && origin.container.is_some())
        };
        for stated in &mut self.extra_args {
            let located = |word: String| if is_path(&word) { on_host(origin, &word) } else { Ok(word) };
            stated.value = stated.value.clone().and_then(|words| words.into_iter().map(located).collect());
        }
    }

    fn publish(&mut self, container: &Container) {
        if container.has_host_network {
            return;
        }
        let inner = self.value(Key::Port).map_or("8080".into(), Value::to_string);
        let only = container.ports.first().filter(|_| container.ports.len() == 1 && self.value(Key::Port).is_none());
        let Some(published) = container.ports.iter().find(|port| port.inner.as_str() == inner).or(only) else {
            self.settings.remove(&Key::Bind);
            self.has_any_port = true;
            let message =
                format!("port {inner} was not published, so the server is on 127.0.0.1, where no container reaches it");
            return self.note(Review, &self.origin.place.clone(), message);
        };
        // On the container's own loopback, nothing outside reached it.
        let is_closed = self.value(Key::Bind).and_then(Value::as_text).is_some_and(is_loopback);
        for (key, word) in [(Key::Port, &published.outer), (Key::Bind, &published.bind)]
            .into_iter()
            .take(if is_closed { 1 } else { 2 })
        {
            let parse =
                |text: &str| key.setting().kind.parse(text).map_err(|cause| format!("the published port {cause}"));
            let mut stated = Stated::new(known(word).and_then(parse), [word]);
            stated.places.splice(..0, self.settings.remove(&key).into_iter().flat_map(|inner| inner.places));
            self.settings.insert(key, stated);
        }
    }
}

fn on_host(origin: &StartCommand, file: &str) -> Result<String, String> {
    let whole = path::join(&origin.folder.path, &with_home(file));
    let Some(container) = &origin.container else { return known(&with_home(&whole)).map(Into::into) };
    let mounted =
        container.host_path(&whole).ok_or_else(|| format!("{whole} is inside the image; copy it to the host"))?;
    let hint = |cause| format!("{whole} in the container has no known path on the host: {cause}");
    unknown::cause(&with_home(&mounted)).map_or_else(|| Ok(with_home(&mounted)), |cause| Err(hint(cause)))
}
