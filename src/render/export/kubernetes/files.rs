//! How the files that a server opens get into its container.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::Workload;
use crate::config::Blocker;
use crate::deploy::Download;
use crate::llama::{Key, shard_paths};
use crate::render::export::{Remarks, names};

const MODELS: &str = "/models";
const SHIPPED: &str = "/etc/llama-fleet/files";
const SCRATCH: &str = "/var/lib/llama-fleet";
/// The API server refuses a larger ConfigMap.
const MOST_SHIPPED_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct PodFiles {
    /// The path on the node, by the path in the container. Each file is mounted alone: a link is then followed on
    /// the node, and the files beside it stay hidden.
    on_node: BTreeMap<String, String>,
    is_claim_used: bool,
    shipped: BTreeMap<String, String>,
    scratch: BTreeSet<String>,
}

/// Each method that takes a file returns its path in the container.
impl PodFiles {
    /// The name changes with the text, so that editing the file replaces the pod.
    pub fn ship(&mut self, workload: &Workload, key: Key, text: &str) -> Result<String, Blocker> {
        let name = format!("{}-{}", key.name(), names::mark(text));
        self.shipped.insert(name.clone(), text.into());
        if self.shipped.iter().map(|(name, text)| name.len() + text.len()).sum::<usize>() > MOST_SHIPPED_BYTES {
            let cure = "put the file beside the models, and name it by its absolute path";
            return Err(Blocker::fault(workload.server.place(key), "a ConfigMap holds at most 1 MiB", cure));
        }
        Ok(format!("{SHIPPED}/{name}"))
    }

    pub fn scratch(&mut self, workload: &Workload, key: Key, remarks: &mut Remarks) -> String {
        remarks.loss(workload.server, format!("`{}` is an empty folder that ends with its pod", key.name()));
        self.scratch.insert(key.name().replace('_', "-"));
        format!("{SCRATCH}/{}", key.name().replace('_', "-"))
    }

    pub fn mount(
        &mut self,
        workload: &Workload,
        key: Key,
        path: &str,
        downloads: &[Download],
        remarks: &mut Remarks,
    ) -> Result<String, Blocker> {
        let Workload { source, cluster, server, .. } = workload;
        let is_fetched = downloads.iter().any(|download| download.path == path);
        let (relative, is_in_model_dir) = in_models(workload, path);
        let inside = format!("{MODELS}/{relative}");
        if let Some(claim) = &cluster.model_claim {
            self.is_claim_used = true;
            if is_fetched || !is_in_model_dir {
                remarks.note(server, format!("put its `{}` at {relative} in the claim {claim}", key.name()));
            }
            return Ok(inside);
        }
        let outside = tidy(&source.absolute(server, path, server.place(key))?);
        match is_fetched {
            true => remarks.loss(server, format!("a pod fetches nothing; put its `{}` at /{outside}", key.name())),
            false => remarks.general_note(
                "models are read from the node, at the paths that their host has; `--model-claim` names a volume instead",
            ),
        }
        self.on_node.extend(shard_paths(&inside).into_iter().zip(shard_paths(&format!("/{outside}"))));
        Ok(inside)
    }

    pub fn data(&self) -> Option<&BTreeMap<String, String>> {
        Some(&self.shipped).filter(|shipped| !shipped.is_empty())
    }

    /// Each mount, with its volume.
    pub fn volumes(&self, workload: &Workload) -> Vec<(Json, Json)> {
        let volume = |name: &str, path: &str, kind: &str, spec: Json| {
            let mount = json!({"name": name, "mountPath": path, "readOnly": kind != "emptyDir"});
            (mount, json!({"name": name, kind: spec}))
        };
        let on_node = self.on_node.iter().zip(1..).map(|((inside, outside), number)| {
            volume(&format!("model-{number}"), inside, "hostPath", json!({"path": outside, "type": "File"}))
        });
        let claim = workload.cluster.model_claim.iter().filter(|_| self.is_claim_used).map(|claim| {
            volume("models", MODELS, "persistentVolumeClaim", json!({"claimName": claim, "readOnly": true}))
        });
        let shipped = self.data().map(|_| volume("files", SHIPPED, "configMap", json!({"name": workload.name})));
        let scratch = self.scratch.iter().map(|name| volume(name, &format!("{SCRATCH}/{name}"), "emptyDir", json!({})));
        on_node.chain(claim).chain(shipped).chain(scratch).collect()
    }
}

/// A file's path under the container's `/models`, and whether that is its path under the host's `model_dir`.
fn in_models(workload: &Workload, path: &str) -> (String, bool) {
    let (fleet, host) = (workload.source.survey.fleet, &workload.server.profile.host);
    let path = tidy(path);
    let under =
        |folder: &String| Some(path.strip_prefix(&tidy(&fleet.host_path(folder)))?.strip_prefix('/')?.to_owned());
    match host.model_dir.as_ref().and_then(under) {
        Some(relative) => (relative, true),
        None => (under(&host.download_dir).unwrap_or_else(|| path.trim_start_matches("~/").into()), false),
    }
}

/// Without the first slash, and without `.` or `..`, which Kubernetes refuses.
fn tidy(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => parts.truncate(parts.len().saturating_sub(1)),
            name => parts.push(name),
        }
    }
    parts.join("/")
}
