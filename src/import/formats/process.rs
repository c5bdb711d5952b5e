//! A server that runs now, as its host describes it.

use crate::config::{Entry, Manager, Yaml};
use crate::deploy::RunningServer;
use crate::import::command::{EnvVar, Folder, Named, OriginalUnit, StartCommand};
use crate::import::{Dropped, InputPlace, InputReader, Review, Unknown, Word, launch};
use crate::llama::{Backend, Key};

pub fn read(reader: &mut InputReader, process: &RunningServer, place: &InputPlace) {
    if process.is_in_container {
        let message = "it runs in a container, whose paths and ports are not the host's; import its Compose file or `docker run` line";
        return reader.note(Review, place, message);
    } else if process.argv.iter().any(|word| ["--models-preset", "--models-dir"].contains(&word.as_str())) {
        let message = "it is a router, and only the models that it has loaded are seen; import its presets";
        return reader.note(Review, place, message);
    }
    let word = |text: &String| Word::new(text, place);
    let elsewhere = || Unknown::Other("relative to a folder that only the server's account can see".into()).to_text();
    let mut server = StartCommand {
        words: process.argv.iter().map(word).collect(),
        env: process.env.iter().flatten().map(|(name, value)| EnvVar::explicit(name, word(value))).collect(),
        folder: Folder::known(process.folder.clone().unwrap_or_else(elsewhere)),
        place: place.clone(),
        answered: process.slots_and_context,
        backend: process.backend.as_deref().and_then(Backend::named),
        ..StartCommand::default()
    };
    server.named.extend(process.default_port.map(|port| Named::new(Key::Port, word(&port.to_string()))));
    if process.env.is_none() {
        let message = "its variables could not be read, as it is another account's; `sudo` would see them";
        reader.note(Review, place, message);
    }
    if let Some(name) = process.unit.clone() {
        if let Some(user) = process.user.as_ref().filter(|_| !process.is_user_unit) {
            server.add_key(&["service"], Entry::new("user", Yaml::text(user)), place);
        }
        let message = format!("the comments and directives of {name}; importing its file brings them");
        reader.note(Dropped, place, message);
        let manager = Some(if process.is_user_unit { Manager::User } else { Manager::System });
        server.unit = Some(OriginalUnit { name, manager });
    } else {
        let message =
            "it has no unit of its own that `fleet apply` could stop; stop it first, and whatever would start it again";
        reader.note(Review, place, message);
    }
    launch::server(reader, server);
}
