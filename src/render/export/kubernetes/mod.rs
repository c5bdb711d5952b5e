//! A Deployment and a Service for each server, and a ConfigMap for the files that are shipped with it.

mod container;
mod files;
mod health;
mod resources;
mod secrets;

use serde_json::{Value as Json, json};

use self::files::PodFiles;
use self::secrets::PodSecrets;
use super::{Export, ExportSource, ExportedCommand, Remarks, endpoints, names, yaml};
use crate::config::facts::json::merge;
use crate::config::{Blocker, Server};
use crate::llama::{FileRole, Key};
use crate::render::Shipping;

/// The name of the one port, by which probes and the Service find it.
const PORT: &str = "http";

/// What profiles do not say.
#[derive(Default)]
pub struct Cluster {
    pub namespace: Option<String>,
    /// Each for the runtime of that name, or for any other.
    pub images: Vec<(Option<String>, String)>,
    /// The PersistentVolumeClaim that holds the models. Without one they are on the node, where the host has them.
    pub model_claim: Option<String>,
    pub gpu_resource: Option<String>,
}

/// One server, and what every part of its manifests needs.
struct Workload<'a> {
    source: &'a ExportSource<'a>,
    cluster: &'a Cluster,
    server: &'a Server<'a>,
    /// Of each of its objects.
    name: String,
}

pub fn kubernetes(source: &ExportSource, cluster: &Cluster) -> Result<Export, Blocker> {
    let (mut objects, mut remarks) = (Vec::new(), Remarks::default());
    for &server in &source.servers {
        let workload = Workload { source, cluster, server, name: names::dns_label("fleet-", server.name()) };
        objects.extend(workload.objects(&mut remarks)?);
    }
    remarks.general_note("a probe sees a dead server but not a stalled or wrong one, and a bad change is not undone");
    let text = source.heading("kubernetes") + &Vec::from_iter(objects.iter().map(yaml)).join("---\n");
    Ok(Export { text, json: json!({"apiVersion": "v1", "kind": "List", "items": objects}), remarks })
}

impl Workload<'_> {
    fn objects(&self, remarks: &mut Remarks) -> Result<Vec<Json>, Blocker> {
        let mut invocation = ExportedCommand::of(self.source, self.server, Shipping::Deployed, remarks)?;
        let (mut files, mut secrets) = (PodFiles::default(), PodSecrets::default());
        let downloads = invocation.downloads.clone();
        invocation.map_paths(|key, role, path, shipped| match (role, shipped) {
            (_, Some(text)) => files.ship(self, key, text),
            (FileRole::Output, _) => Ok(files.scratch(self, key, remarks)),
            _ if role == FileRole::Secret || key == Key::SslCertFile => Ok(secrets.file(key, path)),
            _ => files.mount(self, key, path, &downloads, remarks),
        })?;
        let mut container = container::container(self, &invocation, &mut secrets, remarks);
        container["resources"] = resources::resources(self, remarks);
        merge(&mut container, health::probes(self, remarks));
        secrets.explain(self, remarks);
        self.explain_the_rest(remarks);

        let (mounts, volumes): (Vec<_>, Vec<_>) = files.volumes(self).into_iter().chain(secrets.volume(self)).unzip();
        container["volumeMounts"] = mounts.into();
        let mut pod = json!({
            "automountServiceAccountToken": false,
            // Otherwise every Service of the namespace sets variables, and llama-server reads some as flags.
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": health::grace_seconds(self),
        });
        merge(&mut pod, resources::placement(self));
        merge(&mut pod, json!({"containers": [container], "volumes": volumes}));
        let config_map = files.data().map(|data| self.object("v1", "ConfigMap", json!({"data": data})));
        Ok(config_map.into_iter().chain([self.deployment(pod), self.service()]).collect())
    }

    fn deployment(&self, pod: Json) -> Json {
        let spec = json!({
            "replicas": u8::from(!self.server.profile.is_stopped()),
            // The old server must let go of its cards before the new one can load.
            "strategy": {"type": "Recreate"},
            "progressDeadlineSeconds": health::deadline_seconds(self),
            "selector": {"matchLabels": self.selector()},
            "template": {"metadata": {"labels": self.labels()}, "spec": pod},
        });
        self.object("apps/v1", "Deployment", json!({"spec": spec}))
    }

    fn service(&self) -> Json {
        let port = json!({"name": PORT, "port": self.server.settings().int(Key::Port), "targetPort": PORT});
        self.object("v1", "Service", json!({"spec": {"selector": self.selector(), "ports": [port]}}))
    }

    fn object(&self, version: &str, kind: &str, body: Json) -> Json {
        let mut metadata = json!({"name": self.name});
        if let Some(namespace) = &self.cluster.namespace {
            metadata["namespace"] = json!(namespace);
        }
        metadata["labels"] = self.labels();
        metadata["annotations"] =
            json!({"llama-fleet/profile": self.server.name(), "llama-fleet/host": self.server.profile.host.name});
        let mut object = json!({"apiVersion": version, "kind": kind, "metadata": metadata});
        merge(&mut object, body);
        object
    }

    /// A Deployment's selector can never be changed, so neither can this.
    fn selector(&self) -> Json {
        json!({"app.kubernetes.io/name": "llama-server", "app.kubernetes.io/instance": self.name})
    }

    fn labels(&self) -> Json {
        let mut labels = self.selector();
        labels["app.kubernetes.io/part-of"] = json!(names::dns_label("", &self.source.survey.fleet.name));
        labels["app.kubernetes.io/managed-by"] = json!("llama-fleet");
        labels
    }

    fn explain_the_rest(&self, remarks: &mut Remarks) {
        let (server, profile) = (self.server, self.server.profile);
        if self.name.strip_prefix("fleet-") != Some(server.name()) {
            remarks.note(server, format!("its objects are named {}, since they need a DNS label", self.name));
        }
        if endpoints::is_on_loopback(server) && !endpoints::needs_key(server) {
            remarks.loss(server, "no longer bound to loopback, so any pod can use it; add `api_key_file`");
        }
        if profile.is_on_demand() {
            remarks.loss(server, "`state: on-demand` is left out; its pod always runs, and takes no turns");
        }
        let unexpressed = [
            ("service.keep_cache", "a new pod starts with empty slots"),
            ("public_url", "add an Ingress for it"),
            ("replaces", "stop that unit yourself"),
            ("verify", "no question is asked of a new pod"),
            ("service.user", "the image chooses the account"),
            ("service.unit", "a pod has no unit"),
            ("service.restart_limit", "Kubernetes restarts for ever"),
        ];
        for (key, effect) in unexpressed.into_iter().filter(|(key, _)| profile.place(key).is_some()) {
            remarks.loss(server, format!("`{key}` is left out; {effect}"));
        }
    }
}
