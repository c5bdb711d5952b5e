//! One server's command line.

use std::collections::BTreeMap;
use std::path::Path;

use crate::base::machine::LIBRARY_PATH;
use crate::config::facts::Image;
use crate::config::{Blocker, EnvValue, Fleet, Instance, is_host_path};
use crate::deploy::{BuildSpec, Download, Layout, short_hash};
use crate::llama::spell::spell;
use crate::llama::{FileRole, Key, Settings, Value, argv, is_remote};

/// Where the command looks for the files that go to the host with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shipping {
    /// In the state folder, under a name that changes with their content.
    Deployed,
    /// In the fleet's own folder.
    InPlace,
}

#[derive(Clone, Debug)]
pub struct Command {
    pub program: String,
    /// Whether `serve` follows the program.
    pub is_unified: bool,
    pub build: BuildSpec,
    /// Each flag with its values.
    pub flags: Vec<Vec<String>>,
    pub env: Vec<(String, String)>,
    /// Variables whose values are read from files on the host.
    pub env_files: Vec<(String, String)>,
    pub gpus: Vec<usize>,
    /// The text of each shipped file, by its path under the state folder's `files`.
    pub files: BTreeMap<String, String>,
    /// The models that must be fetched before it can run.
    pub downloads: Vec<Download>,
}

impl Command {
    pub fn argv(&self) -> Vec<String> {
        [self.start(), self.flags.concat()].concat()
    }

    /// The words before its flags.
    pub fn start(&self) -> Vec<String> {
        [self.program.clone()].into_iter().chain(self.is_unified.then(|| argv::SERVE.into())).collect()
    }

    /// The image that it runs in.
    pub fn image(&self) -> Option<&Image> {
        self.build.pin.as_ref()?.image()
    }
}

/// With no facts about the runtime, the newest spellings are used.
pub fn command(fleet: &Fleet, instance: &Instance, shipping: Shipping) -> Result<Command, Blocker> {
    if let Some(refusal) = super::refusals(instance).into_iter().next() {
        return Err(refusal);
    }
    let (profile, resolved) = (instance.profile, &instance.resolved);
    let mut paths = Paths { fleet, instance, shipping, files: BTreeMap::new(), fetched: fetched(fleet, instance)? };
    let settings: Settings = resolved.flags.iter().map(|(key, value)| (key, paths.in_value(key, value))).collect();
    let mut flags = spell(&settings, instance.build.as_deref().ok()).flags;
    let extra = argv::map_paths(&profile.extra_args, &resolved.arguments, |key, path| {
        paths.locate(key, &profile.normalised_value(key, Value::text(path)).to_string())
    });
    flags.extend(resolved.arguments.iter().map(|argument| extra[argument.words.clone()].to_vec()));

    let (mut env, mut env_files) = (Vec::new(), Vec::new());
    for (name, value) in &profile.env {
        match value {
            EnvValue::Text(text) => env.push((name.clone(), text.clone())),
            EnvValue::File(path) => env_files.push((name.clone(), fleet.host_path(path))),
        }
    }
    let (build, gpus) = (build(fleet, instance)?, instance.gpus.clone()?);
    let program = program(fleet, instance, &build);
    // It was built elsewhere, and is not on the loader's path.
    if let Some((folder, _)) = program.rsplit_once('/').filter(|_| build.pin.is_some() && !profile.runtime.is_image()) {
        let own = env.extract_if(.., |(name, _)| name == LIBRARY_PATH).next().map(|(_, folders)| format!(":{folders}"));
        env.push((LIBRARY_PATH.into(), format!("{folder}{}", own.unwrap_or_default())));
    }
    let has_unified_name = program.rsplit('/').next() == Some(argv::PROGRAMS[1]);
    let is_unified = instance.runtime_facts().map_or(has_unified_name, |facts| facts.is_unified);
    let downloads = paths.fetched.into_values().flatten().collect();
    Ok(Command { program, is_unified, build, flags, env, env_files, gpus, files: paths.files, downloads })
}

fn build(fleet: &Fleet, instance: &Instance) -> Result<BuildSpec, Blocker> {
    let (host, runtime, facts) = (&instance.profile.host, &instance.profile.runtime, instance.runtime_facts());
    let pin = facts.and_then(|facts| facts.pin.clone());
    if pin.is_none() && runtime.recipe().is_some() {
        return Err(instance.facts.unpinned(host, runtime));
    }
    let label = facts.map_or(runtime.name.clone(), |facts| format!("{} {}", runtime.name, facts.in_short()));
    Ok(BuildSpec { label, store: fleet.host_path(&host.download_dir), pin, kept: None })
}

fn program(fleet: &Fleet, instance: &Instance, build: &BuildSpec) -> String {
    let (host, runtime) = (&instance.profile.host, &instance.profile.runtime);
    match (&build.pin, instance.runtime_facts().map(|facts| &facts.found), runtime.bare_name()) {
        (Some(pin), ..) if pin.image().is_some() => pin.program.clone(),
        (Some(pin), ..) => format!("{}/{}", build.folder().unwrap_or_default(), pin.program),
        (_, Some(Some(found)), _) => found.clone(),
        (_, None, Some(name)) if host.ssh.is_some() => name.into(),
        _ => fleet.host_path(runtime.bin().unwrap_or_default()),
    }
}

/// The files of each model that is named on the Hub or by URL.
fn fetched<'a>(fleet: &Fleet, instance: &'a Instance) -> Result<BTreeMap<&'a str, Vec<Download>>, Blocker> {
    let folder = fleet.host_path(&instance.profile.host.download_dir);
    let remote = instance.settings().files().filter(|(_, role, name)| *role == FileRole::Gguf && is_remote(name));
    remote
        .map(|(key, _, name)| Ok((name, Download::of(instance.facts.pinned(name, instance.place(key))?, &folder))))
        .collect()
}

struct Paths<'a> {
    fleet: &'a Fleet,
    instance: &'a Instance<'a>,
    shipping: Shipping,
    files: BTreeMap<String, String>,
    fetched: BTreeMap<&'a str, Vec<Download>>,
}

impl Paths<'_> {
    fn in_value(&mut self, key: Key, value: &Value) -> Value {
        match value {
            _ if !key.names_file() => value.clone(),
            Value::List(items) => Value::List(items.iter().map(|item| self.in_value(key, item)).collect()),
            path => Value::Text(self.locate(key, &path.to_string())),
        }
    }

    fn locate(&mut self, key: Key, path: &str) -> String {
        let role = key.setting().kind.file_role();
        let (name, scale) = role.map_or((path, ""), |role| role.split_scale(path));
        if let Some(first) = self.fetched.get(name).and_then(|files| files.first()) {
            return format!("{}{scale}", first.path);
        }
        let is_shipped = role == Some(FileRole::Shipped) && !is_host_path(path);
        match self.instance.facts.shipped(path, self.instance.place(key)) {
            Ok(text) if is_shipped && self.shipping == Shipping::Deployed => {
                let file_name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
                let name = format!("{}/{file_name}", short_hash(text));
                let layout = Layout::new(self.fleet.host_path(&self.instance.profile.host.state_dir));
                self.files.insert(name.clone(), text.into());
                layout.shipped().join(name).display().to_string()
            }
            _ => self.fleet.host_path(path),
        }
    }
}
