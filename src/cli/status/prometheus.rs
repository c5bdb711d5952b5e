//! A report in Prometheus's text format.

use crate::base::units::MIB;
use crate::ops::status::{MemoryUse, ServerStatus, StatusReport};

/// Labels other than the fleet's, and the value.
type Sample = (Vec<(&'static str, String)>, f64);

pub fn render(report: &StatusReport) -> String {
    let rows = || report.instances.iter().filter(|row| !row.name.is_empty());
    let labels = |row: &ServerStatus| vec![("host", row.host.clone()), ("name", row.name.clone())];
    let each =
        |value: fn(&ServerStatus) -> Option<f64>| rows().filter_map(|row| Some((labels(row), value(row)?))).collect();
    let states = rows().map(|row| ([labels(row), vec![("state", row.state.name().into())]].concat(), 1.0));
    let memory = |part: fn(&MemoryUse) -> Option<u64>| -> Vec<Sample> {
        let places = |row: &ServerStatus| {
            let cards = row.devices.iter().map(|device| (format!("gpu{}", device.gpu), device.memory));
            let sample =
                |(place, memory)| Some(([labels(row), vec![("device", place)]].concat(), bytes(part(&memory)?)));
            cards.chain([("ram".into(), row.ram)]).filter_map(sample).collect::<Vec<_>>()
        };
        rows().flat_map(places).collect()
    };
    let cards = |mib: fn(&crate::ops::status::CardStatus) -> Option<u64>| -> Vec<Sample> {
        report
            .gpus
            .iter()
            .filter_map(|card| {
                Some((vec![("host", card.host.clone()), ("gpu", card.gpu.to_string())], bytes(mib(card)?)))
            })
            .collect()
    };
    let hosts = report.hosts.iter().map(|host| (vec![("host", host.host.clone())], f64::from(host.reachable)));
    let gateways = report.gateways.iter().map(|it| (vec![("host", it.host.clone())], f64::from(it.state.is_serving())));

    let metrics: [(&str, &str, Vec<Sample>); 16] = [
        ("host_up", "Whether the host answered.", hosts.collect()),
        ("gateway_up", "Whether the gateway runs, with all of its ports, keys and certificates.", gateways.collect()),
        ("server_up", "Whether the server is ready or asleep.", each(|row| Some(row.state.is_serving().into()))),
        ("server_state", "The server's state, as a label.", states.collect()),
        (
            "server_restarts_total",
            "Restarts by the supervisor since the server was last started.",
            each(|row| Some(row.restarts.into())),
        ),
        ("server_uptime_seconds", "Time since the server became ready.", each(|row| Some(row.uptime_seconds? as f64))),
        ("server_slots", "The server's slots.", each(|row| Some(row.slots? as f64))),
        ("server_busy_slots", "Slots that are serving a request.", each(|row| Some(row.busy_slots? as f64))),
        ("server_queued_requests", "Requests that have no slot yet.", each(|row| Some(row.queued? as f64))),
        ("server_prefill_per_second", "Prefill speed of the latest request.", each(|row| row.prefill_per_second)),
        ("server_tokens_per_second", "Generation speed of the latest request.", each(|row| row.tokens_per_second)),
        (
            "server_drifted",
            "Whether the server differs from what was deployed.",
            each(|row| Some((!row.drift.is_empty()).into())),
        ),
        ("server_memory_bytes", "Memory that the server holds.", memory(|memory| memory.measured_mib)),
        (
            "server_memory_estimate_bytes",
            "Memory that the server was estimated to need.",
            memory(|memory| memory.estimated_mib),
        ),
        ("gpu_used_bytes", "Memory in use on the card, by all programs.", cards(|card| card.used_mib)),
        ("gpu_size_bytes", "The card's memory.", cards(|card| Some(card.total_mib))),
    ];
    metrics
        .iter()
        .filter(|(.., samples)| !samples.is_empty())
        .map(|(name, help, samples)| metric(&report.fleet, name, help, samples))
        .collect()
}

fn bytes(mib: u64) -> f64 {
    mib as f64 * MIB as f64
}

/// Label values need no escapes: names hold only letters, digits, `.`, `_` and `-`.
fn metric(fleet: &str, name: &str, help: &str, samples: &[Sample]) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let line = |(labels, value): &Sample| {
        let labels: String = labels.iter().map(|(label, text)| format!(",{label}=\"{text}\"")).collect();
        format!("fleet_{name}{{fleet=\"{fleet}\"{labels}}} {value}\n")
    };
    format!("# HELP fleet_{name} {help}\n# TYPE fleet_{name} {kind}\n{}", samples.iter().map(line).collect::<String>())
}
