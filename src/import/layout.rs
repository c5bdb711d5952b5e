//! How the files that `init` and `import` write are laid out and named.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::check::lint::schema::SchemaKind;
use crate::config::{Entry, Fleet, FleetFiles, Manager, Source, Yaml, YamlFile, check_name};
use crate::llama::Backend;

/// A host's name, from its machine's.
pub fn host_name(machine: &str) -> &str {
    machine.split('.').next().filter(|name| check_name(name).is_ok()).unwrap_or("local")
}

/// A host's `systemd` key.
pub(super) fn systemd(manager: Manager) -> Entry {
    Entry::new("systemd", Yaml::text(manager.name())).remark(match manager {
        Manager::User => "units of this account; `system` needs root",
        Manager::System => "system units, locked down",
        Manager::None => "it has no systemd; in a container, `fleet run` is the entry point",
    })
}

/// A runtime's `backend` key.
pub(super) fn backend(backend: Backend) -> Entry {
    Entry::new("backend", Yaml::text(backend.name())).remark(Backend::NAMES.join(" | "))
}

/// The name, or the first of `NAME-2`, `NAME-3` and so on that is free.
pub(super) fn unused_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    std::iter::once(name.to_owned()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

/// From a fleet's folder to its schemas: beside a folder named `fleet`, and inside any other.
pub fn schema_folder(folder: &Path) -> &'static str {
    if folder.ends_with("fleet") { "../schemas" } else { "schemas" }
}

/// The text of `fleet.yaml`. A host or a runtime is an entry under its own name.
pub(super) fn fleet_text(folder: &Path, host: Entry, runtimes: Vec<Entry>, defaults: Vec<Entry>) -> String {
    let mut entries = vec![
        Entry::new("version", Yaml::bare(1)),
        host.under(&["hosts"]).comment("The machines."),
        Entry::new("runtimes", Yaml::Map(runtimes))
            .comment("The llama-server builds. Run `fleet lock` after changing one."),
    ];
    if !defaults.is_empty() {
        entries.push(Entry::new("defaults", Yaml::Map(defaults)).comment("Keys that every profile starts from."));
    }
    let require_ancestor = Entry::new("require_ancestor", Yaml::bare(true));
    entries
        .push(require_ancestor.remark("no apply from a checkout that is behind what a host runs").under(&["policy"]));
    let heading = "Each file in profiles/ is one server. `fleet lint` checks them, and `fleet apply` runs them.";
    let file = YamlFile { heading: vec![heading.into()], entries, ending: Vec::new() };
    file.to_yaml(&format!("{}/{}", schema_folder(folder), SchemaKind::Fleet.file_name()))
}

pub(super) fn profile_text(folder: &Path, profile: &YamlFile) -> String {
    profile.to_yaml(&format!("../{}/{}", schema_folder(folder), SchemaKind::Profile.file_name()))
}

pub fn profile_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("profiles/{name}.yaml"))
}

/// The fleet that these files would make. Each profile comes with its name.
pub(super) fn read_back(folder: &Path, fleet: Arc<Source>, profiles: Vec<(String, Arc<Source>)>) -> Fleet {
    let files = FleetFiles {
        folder: folder.into(),
        fleet,
        profiles,
        overrides: Vec::new(),
        unreadable: Vec::new(),
        strays: Vec::new(),
    };
    Fleet::read(&files, |_, _| false)
}
