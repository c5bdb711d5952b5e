//! A whole fleet, from the text of its files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::check::check_file;
use super::inherit::{self, LayerStack};
use super::shape::check_name;
use super::tree::Item;
use super::{
    Edit, Fault, Gateway, Host, NotifyUrl, Problem, Profile, Source, Span, fleet_shape, is_host_path, profile_shape,
};
use crate::base::text::suggest;
use crate::llama::{Key, Value};

/// The text that a fleet is made from.
pub struct FleetFiles {
    /// The absolute path of the folder that holds `fleet.yaml`.
    pub folder: PathBuf,
    pub fleet: Arc<Source>,
    /// Each with its file's stem.
    pub profiles: Vec<(String, Arc<Source>)>,
    /// Layers over every profile, for asking "what if".
    pub overrides: Vec<Arc<Source>>,
    /// Files that are not text. Each of these is empty in `profiles`.
    pub unreadable: Vec<Problem>,
    /// YAML files in subfolders of `profiles/`, which are not read: one for each subfolder.
    pub strays: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Policy {
    pub min_weight_bits: Option<(f64, Span)>,
    pub require_ancestor: bool,
}

#[derive(Debug)]
pub struct Fleet {
    pub folder: PathBuf,
    pub name: String,
    pub hosts: Vec<Arc<Host>>,
    pub policy: Policy,
    pub notify: Option<NotifyUrl>,
    pub profiles: Vec<Profile>,
    /// The names of profiles whose problems leave even their host or runtime unknown.
    pub unresolved: Vec<String>,
    pub problems: Vec<Problem>,
    /// As in `FleetFiles`.
    pub strays: Vec<String>,
    /// Whether the name and the hosts can be trusted, whatever else is broken.
    pub has_readable_hosts: bool,
    /// The start of `fleet.yaml`.
    pub start: Span,
}

impl Fleet {
    /// Overrides apply to the profiles that `is_overridden` picks by name and host.
    pub fn read(files: &FleetFiles, is_overridden: impl Fn(&str, &Host) -> bool) -> Fleet {
        let mut problems = files.unreadable.clone();
        let tree = check_file(&files.fleet, fleet_shape(), &mut problems);
        let name = tree.string("name").unwrap_or_else(|| "default".into());
        let declared = tree.get("hosts").into_iter().flat_map(Item::pairs);
        let hosts: Vec<_> =
            declared.map(|(key, host)| Arc::new(Host::read(key, host, &tree, &name, &mut problems))).collect();
        if hosts.is_empty() && tree.is_valid() {
            let help = "add one, such as `hosts: {local: {}}` for this machine";
            problems.push(Problem::new(Fault::MissingKey, &tree.span, "the fleet has no `hosts`", help));
        }

        let names = || hosts.iter().map(|host| host.name.as_str()).chain([Gateway::ALL_HOSTS]);
        for gateway in hosts.iter().filter_map(|host| host.gateway.as_ref()) {
            for name in gateway.hosts.iter().filter(|name| names().all(|known| known != *name)) {
                let message = format!("there is no host `{name}`");
                problems.push(Problem::new(
                    Fault::UnknownName,
                    gateway.place("hosts"),
                    message,
                    suggest(name, names()),
                ));
            }
        }

        let notify = tree.get("notify").and_then(|notify| NotifyUrl::read(notify, &mut problems));
        let written = read_profile_files(files, &mut problems);
        let overrides: Vec<_> =
            files.overrides.iter().map(|source| check_file(source, profile_shape(), &mut problems)).collect();
        let mut assembler =
            Assembler { tree: &tree, hosts: &hosts, written: &written, overrides: &overrides, problems };
        let (mut profiles, mut unresolved) = (Vec::new(), Vec::new());
        for (name, own) in written.iter().filter(|(name, _)| !name.starts_with('_')) {
            match assembler.profile(name, own, &is_overridden) {
                Some(profile) => profiles.push(profile),
                None => unresolved.push(name.clone()),
            }
        }

        let bits = tree.get("policy.min_weight_bits");
        let min_weight_bits = bits.and_then(|item| Some((item.value()?.as_float()?, item.span.clone())));
        let require_ancestor = tree.get("policy.require_ancestor").and_then(|it| it.value()?.as_bool()) == Some(true);
        let has_readable_hosts = !hosts.is_empty()
            && ["name", "version"].iter().filter_map(|key| tree.get(key)).all(Item::is_valid)
            && hosts.iter().all(|host| host.is_reachable_as_written());
        Fleet {
            folder: files.folder.clone(),
            name,
            policy: Policy { min_weight_bits, require_ancestor },
            notify,
            profiles,
            unresolved,
            problems: without_repeats(assembler.problems),
            strays: files.strays.clone(),
            has_readable_hosts,
            start: tree.span.clone(),
            hosts,
        }
    }

    /// Gives each profile whose `ctx_size` is still `TODO` a small one, for the commands that lead to the real one.
    pub fn assume_contexts(&mut self) {
        const ASSUMED: i64 = 4096;
        let todos = Vec::from_iter(self.problems.iter().filter(|it| it.fault == Fault::Todo).map(|it| it.span.clone()));
        for profile in &mut self.profiles {
            if let Some(span) = profile.place(Key::CtxSize.name()).filter(|span| todos.contains(span)) {
                self.problems.retain(|problem| problem.span != *span);
                *profile = profile.edited(&[Edit::set(Key::CtxSize, Value::Int(ASSUMED))], None);
            }
        }
    }

    pub fn host(&self, name: &str) -> Option<&Arc<Host>> {
        self.hosts.iter().find(|host| host.name == name)
    }

    /// The host that `defaults` names.
    pub fn default_host(&self) -> Option<String> {
        Some(super::yaml::parse(&self.start.source).ok()?.to_json()["defaults"]["host"].as_str()?.to_owned())
    }

    /// The other hosts that a host's gateway names, whether or not they can be its peers.
    pub fn hosts_named_by<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = &'a Host> {
        let names = host.gateway.as_ref().map_or(&[][..], |gateway| &gateway.hosts);
        let is_named = move |other: &&Host| names.iter().any(|name| *name == other.name || name == Gateway::ALL_HOSTS);
        self.hosts.iter().map(Arc::as_ref).filter(|other| other.name != host.name && other.enabled).filter(is_named)
    }

    /// A path as its host should be told it: relative ones start at the fleet's folder.
    pub fn host_path(&self, path: &str) -> String {
        if is_host_path(path) {
            path.into()
        } else {
            self.folder.join(path.trim_start_matches("./")).display().to_string()
        }
    }
}

/// A problem in a shared layer is met once for each profile over it.
fn without_repeats(mut problems: Vec<Problem>) -> Vec<Problem> {
    problems.sort_by(|a, b| (a.span.sort_key(), &a.message).cmp(&(b.span.sort_key(), &b.message)));
    problems.dedup_by(|a, b| a.span == b.span && a.message == b.message);
    problems
}

fn read_profile_files(files: &FleetFiles, problems: &mut Vec<Problem>) -> BTreeMap<String, Item> {
    let mut written: BTreeMap<String, Item> = BTreeMap::new();
    for (name, source) in &files.profiles {
        let mut item = check_file(source, profile_shape(), problems);
        if files.unreadable.iter().any(|problem| problem.span.source == *source) {
            item.data = super::tree::Data::Invalid;
        }
        if let Err(expected) = check_name(name.strip_prefix('_').unwrap_or(name)) {
            let (message, help) =
                (format!("`{name}` cannot be a profile's name"), format!("rename the file: use {expected}"));
            problems.push(Problem::new(Fault::InvalidValue, &item.span, message, help));
        } else if let Some(first) = written.get(name) {
            let message = format!("two files define the profile `{name}`");
            problems.push(Problem::duplicate(&item.span, &first.span, message));
        } else {
            written.insert(name.clone(), item);
        }
    }
    written
}

struct Assembler<'a> {
    tree: &'a Item,
    hosts: &'a [Arc<Host>],
    written: &'a BTreeMap<String, Item>,
    overrides: &'a [Item],
    problems: Vec<Problem>,
}

impl Assembler<'_> {
    fn profile(&mut self, name: &str, own: &Item, is_overridden: impl Fn(&str, &Host) -> bool) -> Option<Profile> {
        let chain = inherit::chain(own, self.written).map_err(|problem| self.problems.push(*problem)).ok()?;
        let defaults = self.tree.get("defaults");
        if !self.tree.is_map() || !defaults.iter().chain(&chain).all(|layer| layer.is_map()) {
            return None;
        }
        let mut host = self.host(name, own, defaults.into_iter().chain(chain.iter().copied()))?;
        let overrides = if is_overridden(name, &host) { self.overrides } else { &[] };
        if overrides.iter().any(|layer| layer.get("host").is_some()) {
            host = self.host(name, own, overrides.iter())?;
        }

        let mut stack = LayerStack::new(&own.span);
        for layer in [defaults, host.tree.get("defaults")].into_iter().flatten() {
            stack.push(layer, &mut self.problems);
        }
        for base in &chain[..chain.len() - 1] {
            let mut base = (*base).clone();
            base.remove("state");
            stack.push(&base, &mut self.problems);
        }
        stack.push(own, &mut self.problems);
        stack.tree.span = own.span.clone();
        if !stack.tree.is_map() || !overrides.iter().all(Item::is_map) {
            return None;
        }

        let names = host.runtimes.keys().map(String::as_str).collect();
        let last = overrides.iter().rfind(|layer| layer.written("runtime").is_some()).unwrap_or(&stack.tree);
        let runtime = self.choose("runtime", last.get("runtime"), names, name, own)?;
        let runtime = host.runtimes.get(&runtime)?.clone()?;
        Some(Profile::overridden(name, stack, overrides, host, runtime, None, &mut self.problems))
    }

    fn host<'i>(&mut self, name: &str, own: &Item, layers: impl Iterator<Item = &'i Item>) -> Option<Arc<Host>> {
        let last = layers.filter(|layer| layer.written("host").is_some()).last();
        let names = self.hosts.iter().map(|host| host.name.as_str()).collect();
        let chosen = (!self.hosts.is_empty())
            .then(|| self.choose("host", last.and_then(|layer| layer.get("host")), names, name, own))??;
        self.hosts.iter().find(|host| host.name == chosen).cloned()
    }

    /// The host or runtime that a profile names, or the only one there is.
    fn choose(
        &mut self,
        key: &str,
        written: Option<&Item>,
        names: Vec<&str>,
        profile: &str,
        own: &Item,
    ) -> Option<String> {
        let problem = match (written, names.as_slice()) {
            (None, [only]) => return Some((*only).into()),
            (_, []) if !self.tree.is_valid() => return None,
            (None, []) => {
                let help = "add one, such as `runtimes: {cuda: {bin: /opt/llama/bin/llama-server, backend: cuda}}`";
                Problem::new(Fault::MissingKey, &self.tree.span, "the fleet has no `runtimes`", help)
            }
            (None, _) => {
                let help = format!("add `{key}:` with one of {}, here or under `defaults`", names.join(", "));
                Problem::new(Fault::MissingKey, &own.span, format!("profile `{profile}` names no `{key}`"), help)
            }
            (Some(item), _) => {
                let name = item.as_text()?;
                if names.contains(&name) {
                    return Some(name.into());
                }
                let is_address = key == "host" && (name.parse::<std::net::IpAddr>().is_ok() || name == "localhost");
                let help = if is_address {
                    "`host` is the machine; the address to listen on is `bind`".into()
                } else {
                    suggest(name, names)
                };
                Problem::new(Fault::UnknownName, &item.span, format!("there is no {key} `{name}`"), help)
            }
        };
        self.problems.push(problem);
        None
    }
}
