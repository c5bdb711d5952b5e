//! How any new fleet is started: its folder, the shape of its `fleet.yaml`, and the writing of its files.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::base::files;
use crate::cli::schema;
use crate::config::facts::Lock;
use crate::config::folder::shown;
use crate::config::write::{Entry, Yaml, YamlFile};
use crate::config::{Manager, check_name, folder};

/// The folder that was named, or `./fleet`. It must hold no fleet yet.
pub fn folder(named: Option<&Path>) -> Result<PathBuf> {
    if let Ok(existing) = folder::find(Some(named.unwrap_or(".".as_ref()))) {
        bail!(
            "the folder {} already holds a fleet, so nothing was written; add a host to its fleet.yaml and run `fleet lock`, or name another folder with `--fleet DIR`",
            shown(&existing)
        );
    }
    let folder: PathBuf = std::path::absolute(named.unwrap_or("fleet".as_ref()))?.components().collect();
    ensure!(
        !folder.is_file(),
        "{} is a file, and cannot hold a fleet; name a folder with `--fleet DIR`",
        shown(&folder)
    );
    let lock = Lock::path(&folder);
    ensure!(!lock.exists(), "{} is left from another fleet; restore its fleet.yaml, or delete it", shown(&lock));
    Ok(folder)
}

/// A host's name, from its machine's.
pub fn host_name(machine: &str) -> &str {
    machine.split('.').next().filter(|name| check_name(name).is_ok()).unwrap_or("local")
}

/// A host's `systemd` key.
pub fn systemd(manager: Manager) -> Entry {
    Entry::new("systemd", Yaml::text(manager.name())).remark(match manager {
        Manager::User => "units of this account; `system` needs root",
        Manager::System => "system units, locked down",
        Manager::None => "it has no systemd; in a container, `fleet run` is the entry point",
    })
}

/// What a suggested command needs, to find this fleet. `named` is the folder that `--fleet` gave.
pub fn fleet_option(folder: &Path, named: Option<&Path>) -> String {
    let folder = shown(folder);
    let is_found = named.is_none() || ["fleet", "."].contains(&folder.as_str());
    if is_found { String::new() } else { format!(" --fleet {}", shlex::try_quote(&folder).unwrap_or_default()) }
}

/// `fleet.yaml`. A host or a runtime is an entry under its own name.
pub fn fleet_file(hosts: Vec<Entry>, runtimes: Vec<Entry>, defaults: Vec<Entry>) -> YamlFile {
    let mut entries = vec![
        Entry::new("version", Yaml::bare(1)),
        Entry::new("hosts", Yaml::Map(hosts)).comment("The machines."),
        Entry::new("runtimes", Yaml::Map(runtimes))
            .comment("The llama-server builds. Run `fleet lock` after changing one."),
    ];
    if !defaults.is_empty() {
        entries.push(Entry::new("defaults", Yaml::Map(defaults)).comment("Keys that every profile starts from."));
    }
    let heading = "Each file in profiles/ is one server. `fleet lint` checks them, and `fleet apply` runs them.";
    YamlFile { heading: vec![heading.into()], entries, ending: Vec::new() }
}

/// Writes these files, of which `fleet.yaml` is the first, and their schemas. If one is there already, it writes none.
pub fn write(folder: &Path, texts: &[(PathBuf, String)]) -> Result<()> {
    if let Some((path, _)) = texts.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        bail!(
            "{} is in the way, so nothing was written; move it, or name another folder with `--fleet DIR`",
            shown(path)
        );
    }
    // fleet.yaml goes last, so that a folder is never taken for a fleet while it is half written.
    texts.iter().rev().try_for_each(|(path, text)| files::create(path, text.as_bytes(), files::PUBLIC))?;
    schema::provide(folder)
}
