//! Checked profiles in other systems' formats. `docs/export.md` says what each one keeps and loses.

mod endpoints;
mod invocation;
mod kubernetes;
mod llama_swap;
mod names;
mod preset;
mod prometheus;
mod remarks;
mod yaml;

use serde_json::Value as Json;

pub use self::endpoints::endpoints;
pub use self::kubernetes::{Cluster, kubernetes};
pub use self::llama_swap::llama_swap;
pub use self::preset::preset;
pub use self::prometheus::prometheus;
pub use self::remarks::{Remark, Remarks};
use crate::base::machine::expand_home;
use crate::config::Span;
use crate::config::facts::Gap;
use crate::config::survey::{Server, Survey};

/// What is exported.
pub struct Source<'a> {
    pub survey: &'a Survey<'a>,
    pub servers: Vec<&'a Server<'a>>,
    /// What `~` stands for on every host, where the user has said.
    pub home: Option<String>,
    /// What it stands for on this machine.
    pub own_home: String,
    /// Whether a variable or a flag of this name, with this value, is a secret.
    pub is_secret: fn(&str, &str) -> bool,
}

pub struct Export {
    /// The file that the other system reads.
    pub text: String,
    /// The same content.
    pub json: Json,
    pub remarks: Remarks,
}

impl Export {
    fn of_json(json: Json, remarks: Remarks) -> Export {
        Export { text: format!("{json:#}\n"), json, remarks }
    }
}

impl<'a> Source<'a> {
    fn heading(&self, format: &str) -> String {
        let fleet = &self.survey.fleet.name;
        format!("# Written by `fleet export {format}` from the fleet `{fleet}`. Change the profiles, not this file.\n")
    }

    /// For a format that has no way to say that a server is stopped.
    fn running(&self, remarks: &mut Remarks) -> Vec<&'a Server<'a>> {
        let (running, stopped): (Vec<_>, _) = self.servers.iter().partition(|server| server.profile.is_running);
        stopped.into_iter().for_each(|server| remarks.note(server, "left out, as stopped"));
        running
    }

    /// No other system expands `~`.
    fn absolute(&self, server: &Server, path: &str, place: &Span) -> Result<String, Gap> {
        let host = &server.profile.host;
        match self.home.as_ref().or(host.ssh.is_none().then_some(&self.own_home)) {
            _ if !path.starts_with('~') => Ok(path.into()),
            Some(home) => Ok(expand_home(path, home.trim_end_matches('/'))),
            None => {
                let message = format!("`{path}` starts at a home folder on {}, which is not known here", host.name);
                Err(Gap::fault(place, message, "name that folder with `--home DIR`"))
            }
        }
    }
}
