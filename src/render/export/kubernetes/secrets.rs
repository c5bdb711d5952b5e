//! References to one Secret for each server. The user makes it, since its values never leave their host.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::Workload;
use crate::llama::Key;
use crate::render::export::{Remarks, quoted};

const FOLDER: &str = "/etc/llama-fleet/secrets";

/// By the Secret's key, the shell command that prints its value.
#[derive(Default)]
pub struct PodSecrets(BTreeMap<String, String>);

impl PodSecrets {
    /// Returns the file's path in the container. llama-server may take a `\r` or a comment for part of a key.
    pub fn file(&mut self, key: Key, path: &str) -> String {
        self.0.insert(key.name().into(), format!("grep -v '^#' {} | tr -d '\\r'", quoted(path)));
        format!("{FOLDER}/{}", key.name())
    }

    /// Returns the container's variable. With no file, the value is taken from the user's shell.
    pub fn variable(&mut self, workload: &Workload, name: &str, file: Option<&str>) -> Json {
        let from_file = |path| format!("tr -d '\\r\\n' <{}", quoted(path));
        self.0.insert(name.into(), file.map_or(format!("printf %s \"${name}\""), from_file));
        json!({"name": name, "valueFrom": {"secretKeyRef": {"name": workload.name, "key": name}}})
    }

    /// The mount and the volume. With each file named, a Secret that lacks one stops the pod with a clear event.
    pub fn volume(&self, workload: &Workload) -> Option<(Json, Json)> {
        let files = self.0.keys().filter(|key| Key::named(key).is_some());
        let items = Vec::from_iter(files.map(|key| json!({"key": key, "path": key})));
        (!items.is_empty()).then(|| {
            let mount = json!({"name": "secrets", "mountPath": FOLDER, "readOnly": true});
            (mount, json!({"name": "secrets", "secret": {"secretName": workload.name, "items": items}}))
        })
    }

    /// The command stops at a value that is missing, since an empty key would turn authentication off.
    pub fn explain(&self, workload: &Workload, remarks: &mut Remarks) {
        if self.0.is_empty() {
            return;
        }
        let checks = self.0.values().map(|value| format!("{value} | grep -q . && "));
        let create = format!("kubectl create secret generic {}", workload.name);
        let namespace = workload.cluster.namespace.iter().map(|name| format!(" --namespace {name}"));
        let files = self.0.iter().map(|(key, value)| format!(" --from-file={key}=<({value})"));
        let command = String::from_iter(checks.chain([create]).chain(namespace).chain(files));
        let host = &workload.server.profile.host.name;
        remarks.note(workload.server, format!("make its Secret, in bash on {host}: {command}"));
    }
}
