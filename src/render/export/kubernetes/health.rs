//! The supervisor's timeouts as probes, as far as they go.

use serde_json::{Value as Json, json};

use super::{PORT, Workload};
use crate::base::MIB;
use crate::llama::{Key, http};
use crate::render::export::{Remarks, endpoints};

const PERIOD_SECONDS: u64 = 5;
/// `start_timeout` limits a load that does not advance, and a probe can only limit the whole. So it allows for this
/// many bytes a second.
const SLOWEST_DISK: u64 = 50 * MIB;
/// For the server to end, once it is told to.
const EXIT_SECONDS: u64 = 30;
/// Kubernetes's own default, which is left for pulling the image.
const DEADLINE_SECONDS: u64 = 600;

pub fn probes(workload: &Workload, remarks: &mut Remarks) -> Json {
    let (server, settings) = (workload.server, workload.server.settings());
    let prefix = settings.text(Key::ApiPrefix).unwrap_or_default();
    let (kind, action) = if !prefix.is_empty() && endpoints::needs_key(server) {
        remarks.loss(server, "under `api_prefix` a probe would need the key, so a pod is ready while it still loads");
        ("tcpSocket", json!({"port": PORT}))
    } else {
        let scheme = if http::local_url(settings).starts_with("https:") { "HTTPS" } else { "HTTP" };
        ("httpGet", json!({"path": format!("{prefix}/health"), "port": PORT, "scheme": scheme}))
    };
    let probe = |seconds: u64| {
        let failures = seconds.div_ceil(PERIOD_SECONDS).max(1);
        json!({kind: action, "periodSeconds": PERIOD_SECONDS, "timeoutSeconds": PERIOD_SECONDS, "failureThreshold": failures})
    };
    let mut probes = json!({
        "startupProbe": probe(start_seconds(workload)),
        "readinessProbe": probe(3 * PERIOD_SECONDS),
        "livenessProbe": probe(server.profile.service.stall_timeout.as_secs()),
    });
    // llama-server drops its requests at the signal. A pod that is ending gets no new ones, so waiting drains it.
    if let seconds @ 1.. = drain_seconds(workload) {
        probes["lifecycle"] = json!({"preStop": {"sleep": {"seconds": seconds}}});
    }
    probes
}

pub fn grace_seconds(workload: &Workload) -> u64 {
    drain_seconds(workload) + EXIT_SECONDS
}

pub fn deadline_seconds(workload: &Workload) -> u64 {
    grace_seconds(workload) + start_seconds(workload) + DEADLINE_SECONDS
}

fn drain_seconds(workload: &Workload) -> u64 {
    workload.server.profile.service.drain_timeout.as_secs()
}

fn start_seconds(workload: &Workload) -> u64 {
    let server = workload.server;
    let digests = [Key::Model, Key::DraftModel, Key::Mmproj].into_iter().flat_map(|key| server.digests(key));
    let bytes: u64 = digests.flatten().map(|digest| digest.identity.bytes).sum();
    server.profile.service.start_timeout.as_secs() + bytes / SLOWEST_DISK
}
