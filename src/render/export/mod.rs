//! Checked profiles in other systems' formats. `docs/export.md` says what each one keeps and loses.

mod endpoints;
mod env;
mod invocation;
mod kubernetes;
mod llama_swap;
mod names;
mod preset;
mod prometheus;
mod remarks;

use serde::Serialize;
use serde_json::Value as Json;

pub use self::endpoints::endpoints;
pub use self::env::env;
use self::invocation::{ExportedCommand, ExportedFlag, ExportedVariable, quoted};
pub use self::kubernetes::{Cluster, kubernetes};
pub use self::llama_swap::llama_swap;
pub use self::preset::preset;
pub use self::prometheus::prometheus;
pub use self::remarks::Remarks;
use crate::base::expand_home;
use crate::config::{Blocker, Server, Span, Survey};

/// What is exported.
pub struct ExportSource<'a> {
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
    fn of_json(content: impl Serialize, remarks: Remarks) -> Export {
        let json = serde_json::json!(content);
        Export { text: format!("{json:#}\n"), json, remarks }
    }
}

/// Kubernetes reads YAML 1.1, where a bare `on` is true, and the library quotes for that version too. Text is never
/// folded, so that a search of the file finds it.
fn yaml(document: &impl Serialize) -> String {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(document, options).expect("JSON is a subset of YAML")
}

impl<'a> ExportSource<'a> {
    fn heading(&self, format: &str) -> String {
        let fleet = &self.survey.fleet.name;
        format!("# Written by `fleet export {format}` from the fleet `{fleet}`. Change the profiles, not this file.\n")
    }

    /// For a format that has no way to say that a server is stopped.
    fn running(&self, remarks: &mut Remarks) -> Vec<&'a Server<'a>> {
        let (running, stopped): (Vec<_>, _) = self.servers.iter().partition(|server| !server.profile.is_stopped());
        stopped.into_iter().for_each(|server| remarks.note(server, "left out, as stopped"));
        running
    }

    /// No other system expands `~`.
    fn absolute(&self, server: &Server, path: &str, place: &Span) -> Result<String, Blocker> {
        let host = &server.profile.host;
        match self.home.as_ref().or(host.ssh.is_none().then_some(&self.own_home)) {
            _ if !path.starts_with('~') => Ok(path.into()),
            Some(home) => Ok(expand_home(path, home.trim_end_matches('/'))),
            None => {
                let message = format!("`{path}` starts at a home folder on {}, which is not known here", host.name);
                Err(Blocker::fault(place, message, "name that folder with `--home DIR`"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use crate::config::{Source, yaml};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
        #[test]
        fn keys_and_items_read_back_as_the_same_text(text in r#"(?s)[-:#'"\\ \n\[{&*a0./\u{85}\u{2028}]{0,5}|.{0,6}|Null|1e3"#) {
            let value = json!({"a": [text, [text], {"b": {}, "c": [1, true]}], "d": {&text: []}});
            let written = super::yaml(&value);
            let read = yaml::parse(&Source::new("f", &written)).map(|node| node.to_json()).ok();
            prop_assert_eq!(read, Some(value), "{}", written);
        }
    }
}
