//! What a measurement or a build's answer is about, so that the lock uses it for nothing else.

use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::config::Instance;
use crate::llama::FileRole;

pub fn models(instance: &Instance) -> Vec<String> {
    let files = instance.settings().files().filter(|(_, role, _)| *role == FileRole::Gguf);
    files.map(|(_, _, path)| path.to_owned()).collect()
}

pub fn configuration(instance: &Instance) -> String {
    let profile = instance.profile;
    let settings = instance.settings().iter().map(|(key, value)| format!("{}={value}", key.name()));
    let env = profile.env.iter().map(|(name, value)| format!("{name}={value:?}"));
    let rest = format!("{:?} {:?}", instance.gpus.as_deref().unwrap_or_default(), profile.extra_args);
    let lines = settings.chain(env).chain([profile.runtime.key.clone(), rest]).sorted().join("\n");
    hex::encode(&Sha256::digest(lines)[..8])
}
