//! A server's variables: those that are settings, those that it needs, and those that were only a script's.

use super::{ImportedServer, Stated, known};
use crate::base::secret;
use crate::config::{Entry, Yaml};
use crate::import::command::EnvVar;
use crate::import::{
    Dropped, Review, Unknown, Usage, Word, is_among, is_known, is_secret_name, names, with_home, without_unset,
};
use crate::llama::variables::{CARD_CHOOSERS, is_dead, is_for_server};
use crate::llama::{self, Key};

/// The system's, systemd's or a container runtime's.
const NOT_A_PROFILES: &str =
    "PATH HOME USER LOGNAME SHELL PWD HOSTNAME TEMP TMP TZ NVIDIA_DRIVER_CAPABILITIES XDG_CONFIG_HOME";

impl ImportedServer {
    pub(super) fn read_variables(&mut self, variables: &[EnvVar], usage: &mut Usage) {
        for EnvVar { name, value, is_explicit } in variables {
            if secret::is_secret_name(name) {
                self.secrets.push(value.to_string());
            }
            // One that a script read was the script's own.
            let is_meant = (*is_explicit || (name.starts_with("LLAMA_") && !value.starts_with(['/', '~'])))
                && !usage.read.contains(name)
                && !is_among(name, NOT_A_PROFILES)
                && (self.origin.is_ours || names::meanings(name, value).is_empty());
            if CARD_CHOOSERS.contains(&name.as_str()) || is_among(name, "CUDA_DEVICE_ORDER NVIDIA_VISIBLE_DEVICES") {
                usage.kept.insert(name.clone());
            } else if let Some((key, _)) = names::of_server(name).filter(|_| is_dead(name) && !self.origin.is_ours) {
                usage.kept.insert(name.clone());
                if !usage.read.contains(name) {
                    let message = format!(
                        "no build reads `{name}`, so it had no effect; write `{}: {value}` if it was meant",
                        key.name()
                    );
                    self.note(Review, &value.place(), message);
                }
            } else if is_for_server(name) || is_meant {
                usage.kept.insert(name.clone());
                self.read_variable(&value.with_text(name), value);
            } else if *is_explicit {
                usage.define(name, &value.first_place());
            }
        }
    }

    fn read_variable(&mut self, name: &Word, value: &Word) {
        let setting = match name.as_str() {
            "HF_TOKEN" => Some((Key::HfToken, true)),
            "LLAMA_API_KEY" | "LLAMA_CHAT_TEMPLATE_KWARGS" | "LLAMA_LOG_VERBOSITY" => names::of_server(name),
            _ => names::of_server(name).filter(|_| name.starts_with("LLAMA_ARG_")),
        };
        let is_in_image = self.origin.container.is_some() && !name.starts_with("LD_") && value.starts_with('/');
        let is_key = name.as_str() == "LLAMA_API_KEY" && !self.origin.is_ours;
        let entry = match (setting, Unknown::whole(value)) {
            (_, Some(Unknown::Contents(file))) if !name.starts_with("LLAMA_ARG_") && !is_key => {
                Ok(Yaml::Map(vec![Entry::new("file", Yaml::text(file))]))
            }
            // A switch is off whenever its `NO_` variable is set, even to 0.
            (Some((key, false)), _) if key.setting().kind == llama::Kind::Switch && !self.origin.is_loose => {
                return self.set(key, false, name, &value.with_text("true"));
            }
            (Some(_), _) if value.is_empty() && (!is_key || self.origin.is_loose) => return,
            (Some((key, is_positive)), _) => return self.set(key, is_positive, name, value),
            _ if is_in_image => {
                let message = format!("`{name}`: its path is inside the container");
                return self.note(Dropped, &value.place(), message);
            }
            _ if is_secret_name(name)
                && !value.is_empty()
                && (secret::is_secret_name(name) || !self.origin.is_ours) =>
            {
                Err("it is a secret; put it in a file on the host, and write `{file: PATH}`".into())
            }
            _ if name.ends_with("PATH") || name.as_str() == "LD_PRELOAD" => search_path(value).map(Yaml::Text),
            _ => known(value).map(Yaml::text),
        };
        self.env.insert(name.to_string(), Stated::new(entry, [value]));
    }

    /// llama-server never reads `TEMP`, but a number there can have meant only one thing. ROCm takes it for a folder.
    pub(super) fn keep_temperature(&mut self, variables: &[EnvVar], usage: &mut Usage) {
        let is_temperature = |variable: &&EnvVar| variable.name == "TEMP" && variable.value.parse::<f64>().is_ok();
        if let Some(EnvVar { name, value, .. }) = variables.iter().find(is_temperature)
            && !self.settings.contains_key(&Key::Temperature)
        {
            usage.kept.insert(name.clone());
            self.set(Key::Temperature, true, &value.with_text(name), value);
            let message = "`TEMP` became `sampling.temperature`, although llama-server never read it";
            self.note(Review, &value.place(), message);
        }
    }
}

/// `/opt/lib:$LD_LIBRARY_PATH` has nothing to add to in a unit.
fn search_path(value: &str) -> Result<String, String> {
    let folders =
        value.split(':').map(with_home).filter(|folder| is_known(folder) || !without_unset(folder).is_empty());
    known(&folders.filter(|folder| !folder.is_empty()).collect::<Vec<_>>().join(":")).map(str::to_owned)
}
