//! The questions that a fleet asks of a host, for its inventory.

use std::collections::BTreeMap;

use super::{InventoryQuery, RuntimeQuery};
use crate::config::facts::HostFacts;
use crate::config::{EnvValue, Fleet, Profile, Runtime, Site};
use crate::llama::FileRole;
use crate::llama::remote::is_remote;

/// The runtimes and models that these profiles of one host use.
pub fn query_for<'a>(
    fleet: &Fleet,
    site: &Site,
    profiles: impl IntoIterator<Item = &'a Profile>,
    known: Option<&HostFacts>,
) -> InventoryQuery {
    let mut query =
        InventoryQuery { site: site.clone(), may_remember: false, models: BTreeMap::new(), runtimes: BTreeMap::new() };
    for profile in profiles {
        let runtime = &profile.runtime;
        query.runtimes.entry(runtime.bin.clone()).or_insert_with(|| runtime_query(fleet, runtime, &profile.env));
        let build = known.and_then(|known| known.runtimes.get(&runtime.bin)).map(|facts| facts.build.as_ref());
        let settings = profile.resolve(build, &[]).effective;
        let models = settings.files().filter(|(_, role, path)| *role == FileRole::Gguf && !is_remote(path));
        query.models.extend(models.map(|(_, _, path)| (path.to_owned(), fleet.host_path(path))));
    }
    query
}

pub fn runtime_query(fleet: &Fleet, runtime: &Runtime, env: &BTreeMap<String, EnvValue>) -> RuntimeQuery {
    let plain = |(name, value): (&String, &EnvValue)| match value {
        EnvValue::Text(text) => Some((name.clone(), text.clone())),
        EnvValue::File(_) => None,
    };
    RuntimeQuery {
        bin: fleet.host_path(&runtime.bin),
        backend: runtime.backend.name().into(),
        env: env.iter().filter_map(plain).collect(),
    }
}
