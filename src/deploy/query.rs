//! The questions that a fleet asks of a host, for its inventory.

use std::collections::BTreeMap;

use super::{InventoryQuery, RuntimeQuery};
use crate::config::facts::HostFacts;
use crate::config::{EnvValue, Fleet, Host, Profile, Runtime, Site};
use crate::llama::FileRole;
use crate::llama::remote::is_remote;

/// The binaries and models that these profiles of one host use.
pub fn query_for<'a>(
    fleet: &Fleet,
    site: &Site,
    profiles: impl IntoIterator<Item = &'a Profile>,
    known: Option<&HostFacts>,
) -> InventoryQuery {
    let mut query = InventoryQuery {
        site: site.clone(),
        may_remember: false,
        models: BTreeMap::new(),
        runtimes: BTreeMap::new(),
        architectures: None,
    };
    for profile in profiles {
        let runtime = &profile.runtime;
        if let Some(asked) = runtime_query(fleet, &profile.host, runtime, &profile.env, known) {
            query.runtimes.entry(runtime.key.clone()).or_insert(asked);
        }
        let build = known.and_then(|known| known.runtimes.get(&runtime.key)).map(|facts| facts.build.as_ref());
        let settings = profile.resolve(build, &[]).effective;
        let models = settings.files().filter(|(_, role, path)| *role == FileRole::Gguf && !is_remote(path));
        query.models.extend(models.map(|(_, _, path)| (path.to_owned(), fleet.host_path(path))));
    }
    query
}

/// `None` for a runtime that fleet gets.
pub fn runtime_query(
    fleet: &Fleet,
    host: &Host,
    runtime: &Runtime,
    env: &BTreeMap<String, EnvValue>,
    known: Option<&HostFacts>,
) -> Option<RuntimeQuery> {
    let bin = runtime.bin()?;
    Some(RuntimeQuery {
        // Only on this machine can a bare name be a file in the fleet's folder.
        bin: if host.ssh.is_some() && runtime.bare_name().is_some() { String::new() } else { fleet.host_path(bin) },
        bare_name: runtime.bare_name().map(String::from),
        found: known.and_then(|known| known.runtimes.get(&runtime.key)?.found.clone()),
        backend: runtime.backend.name().into(),
        env: plain_variables(env),
    })
}

/// All but the secrets.
pub fn plain_variables(env: &BTreeMap<String, EnvValue>) -> BTreeMap<String, String> {
    let plain = |(name, value): (&String, &EnvValue)| match value {
        EnvValue::Text(text) => Some((name.clone(), text.clone())),
        EnvValue::File(_) => None,
    };
    env.iter().filter_map(plain).collect()
}
