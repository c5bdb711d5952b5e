//! A machine as one more host of a fleet that is there. Nothing changes for the hosts that it has.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::draft::{FirstFleet, FirstProfile, shared_folder};
use crate::config::{Access, Entry, Fleet, Lock, Source, Yaml, YamlEditor};
use crate::import::layout;

pub struct Joined {
    pub fleet_text: String,
    pub profiles: Vec<(PathBuf, String)>,
    pub lock: Lock,
}

impl FirstFleet {
    /// A profile whose name is taken gets another.
    pub fn join(&self, fleet: &Fleet, mut lock: Lock, profiles: &mut [FirstProfile]) -> Result<Joined> {
        let (name, file, model_dir) =
            (self.host_name(), &fleet.start.source.name, shared_folder(profiles).map(str::to_owned));
        ensure!(fleet.host(name).is_none(), "{file} has the host `{name}` already; `fleet lock` reads it again");

        let runtime = self.runtime_entry();
        let mut defaults = vec![Entry::new("runtime", Yaml::text(&runtime.key))];
        defaults.extend(self.defaults(profiles));
        let mut keys = self.host_keys(model_dir.as_deref());
        keys.extend([runtime.under(&["runtimes"]), Entry::new("defaults", Yaml::Map(defaults))]);
        let no_place =
            || format!("the layout of {file} leaves no safe place for a host; add it by hand, and run `fleet lock`");
        let editor = YamlEditor::new(fleet.start.source.text.clone());
        let mut text = editor.with_entry(&["hosts"], Entry::new(name, Yaml::Map(keys))).with_context(no_place)?;
        // The profiles that name no host must keep the one that was the only one.
        if let [only] = fleet.hosts.as_slice()
            && fleet.default_host().is_none()
        {
            let default = Entry::new("host", Yaml::text(&only.name));
            text = YamlEditor::new(text).with_entry(&["defaults"], default).with_context(no_place)?;
        }

        let mut taken =
            Vec::from_iter(fleet.profiles.iter().map(|other| other.name.clone()).chain(fleet.unresolved.clone()));
        let mut texts = Vec::new();
        for profile in profiles.iter_mut() {
            profile.name = layout::unused_name(&profile.name, |name| taken.iter().any(|other| other == name));
            taken.push(profile.name.clone());
            let mut document = self.profile(profile, model_dir.as_deref());
            document.entries.insert(0, Entry::new("host", Yaml::text(name)));
            texts.push((
                layout::profile_path(&self.folder, &profile.name),
                layout::profile_text(&self.folder, &document),
            ));
        }
        let joined = layout::read_back(&self.folder, Source::new(file, &text), Vec::new());
        lock.record(name, Access::of(&joined, joined.host(name).with_context(no_place)?), self.facts_for(profiles));
        Ok(Joined { fleet_text: text, profiles: texts, lock })
    }
}
