//! Targets for Prometheus's `file_sd_configs`, labelled as `fleet status --format prometheus` labels its own.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};

use super::{Export, ExportSource, Remarks, endpoints};
use crate::config::{Host, Server};
use crate::llama::{Key, ReleaseTrait};

pub fn prometheus(source: &ExportSource) -> Export {
    let mut remarks = Remarks::default();
    let servers = endpoints::deployed(source, &mut remarks);
    let gateways = endpoints::hosts_with_gateways(source, &servers);
    let mut groups: Vec<Json> = gateways.iter().filter_map(|(host, url)| group_of_gateway(source, host, url)).collect();
    // The gateway has figures for each server behind it, and a server's own can be scraped beside those.
    let has_its_own = |server: &&Server| {
        server.settings().is_on(Key::Metrics)
            || !server.profile.is_behind_gateway
            || server.profile.host.gateway_url().is_none()
    };
    groups.extend(servers.into_iter().filter(has_its_own).filter_map(|server| group(source, server, &mut remarks)));
    Export::of_json(groups, remarks)
}

fn group_of_gateway(source: &ExportSource, host: &Host, url: &str) -> Option<Json> {
    let (scheme, address) = url.split_once("://")?;
    let fleet = &source.survey.fleet.name;
    let mut labels = json!({"__scheme__": scheme, "__metrics_path__": "/metrics", "fleet": fleet, "host": host.name, "gateway": "true"});
    if host.gateway.as_ref()?.api_key_file.is_some() {
        labels["__meta_fleet_needs_key"] = json!("true");
    }
    Some(json!({"targets": [address], "labels": labels}))
}

fn group(source: &ExportSource, server: &Server, remarks: &mut Remarks) -> Option<Json> {
    let settings = server.settings();
    if !settings.is_on(Key::Metrics) {
        remarks.loss(server, "left out, with no metrics to scrape; add `metrics: true`");
        return None;
    }
    // A proxy may pass on only the API, or spread requests over replicas.
    let url = match endpoints::is_on_loopback(server) {
        true => endpoints::url(server, remarks),
        false => endpoints::own_url(server, remarks),
    };
    let (scheme, rest) = url.split_once("://")?;
    let (address, prefix) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let through_gateway = format!("/upstream/{}", utf8_percent_encode(server.aliases()[0], NON_ALPHANUMERIC));
    let prefix = if server.own_port().is_none() { &through_gateway } else { prefix };
    let mut labels = json!({
        "__scheme__": scheme,
        "__metrics_path__": format!("{prefix}/metrics"),
        "fleet": source.survey.fleet.name,
        "host": server.profile.host.name,
        "name": server.name(),
        "alias": server.aliases()[0],
    });
    if endpoints::url_needs_key(server) {
        labels["__meta_fleet_needs_key"] = json!("true");
        remarks.note(server, "a target cannot carry a key, so give the scrape job one under `authorization`");
    }
    if server.profile.is_on_demand() {
        remarks.note(server, "a scrape does not load it, so its target is down while it is unloaded");
    }
    let may_sleep = settings.int(Key::SleepIdleSeconds).is_some_and(|seconds| seconds > 0);
    if may_sleep && server.build.as_ref().is_ok_and(|build| !build.has_trait(ReleaseTrait::ServesMetricsAsleep)) {
        remarks.loss(server, "on this build a scrape may wake the server, and so defeat `sleep_idle_seconds`");
    }
    Some(json!({"targets": [address], "labels": labels}))
}
