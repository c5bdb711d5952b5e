//! A llama-swap configuration that starts nothing, and has each server as a peer.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value as Json, json};
use serde_saphyr::DoubleQuoted;

use super::{Export, ExportSource, Remarks, endpoints, names, yaml};
use crate::config::Server;

/// The key that clients give to llama-swap itself.
const FRONT_KEY: &str = "LLAMA_SWAP_API_KEY";
/// llama-swap replaces this wherever it stands, and has no escape for it.
const MACRO: &str = "${";

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Config<'a> {
    /// Those that it starts itself: none.
    models: BTreeMap<String, Json>,
    peers: BTreeMap<&'a str, Peer<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    selectors: BTreeMap<&'a str, Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    api_keys: Vec<DoubleQuoted<String>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Peer<'a> {
    proxy: String,
    models: Vec<&'a str>,
    timeouts: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    api_key: Option<DoubleQuoted<String>>,
}

pub fn llama_swap(source: &ExportSource) -> Export {
    let mut remarks = Remarks::default();
    let mut config = Config::default();
    let mut serving: BTreeMap<&str, Vec<&Server>> = BTreeMap::new();
    for server in endpoints::deployed(source, &mut remarks) {
        let url = endpoints::url(server, &mut remarks);
        if url.contains(MACRO) {
            remarks.loss(server, "left out, since llama-swap would take part of its `public_url` for a macro");
            continue;
        }
        if server.profile.is_on_demand() {
            remarks.note(server, "it stays on demand, since its address is its host's gateway");
        }
        let models = models(server, &mut remarks);
        models.iter().for_each(|model| serving.entry(model).or_default().push(server));
        // A reply that is not streamed sends no header until it is whole, and llama-swap would wait only a minute.
        let timeouts = json!({"responseHeader": 0});
        let api_key = endpoints::url_needs_key(server).then(|| key_of(server, &mut remarks));
        config.peers.insert(server.name(), Peer { proxy: url, models, timeouts, api_key });
    }
    for (alias, replicas) in serving.iter().filter(|(_, replicas)| replicas.len() > 1) {
        config.selectors.insert(alias, selector(alias, replicas));
    }
    // It adds each peer's key to whatever it is sent, so without one of its own it would open them all.
    if config.peers.values().any(|peer| peer.api_key.is_some()) {
        config.api_keys.push(from_environment(FRONT_KEY));
        remarks.general_note(format!("set {FRONT_KEY} for llama-swap, to the key that its own clients will give"));
    }
    Export { text: source.heading("llama-swap") + &yaml(&config), json: json!(config), remarks }
}

/// A server with one model answers to any name.
fn models<'a>(server: &'a Server, remarks: &mut Remarks) -> Vec<&'a str> {
    let (macros, plain): (Vec<_>, Vec<_>) = server.aliases().into_iter().partition(|alias| alias.contains(MACRO));
    let models = if plain.is_empty() { vec![server.name()] } else { plain };
    for alias in macros {
        remarks.loss(server, format!("llama-swap would take the alias `{alias}` for a macro; ask for `{}`", models[0]));
    }
    models
}

fn key_of(server: &Server, remarks: &mut Remarks) -> DoubleQuoted<String> {
    let variable = format!("FLEET_{}_API_KEY", names::variable(server.name()));
    let key = endpoints::key_file(server)
        .filter(|_| server.own_port().is_some())
        .map_or("its key".into(), |path| format!("a key from {path} on {}", server.profile.host.name));
    remarks.note(server, format!("set {variable} for llama-swap, to {key}"));
    from_environment(&variable)
}

/// llama-swap puts the value into the file's text before it parses it, escaped for double quotes.
fn from_environment(variable: &str) -> DoubleQuoted<String> {
    DoubleQuoted(format!("{MACRO}env.{variable}}}"))
}

/// llama-swap has no route for a name that several peers share, unless a selector takes it.
fn selector(alias: &str, replicas: &[&Server]) -> Json {
    let targets = Vec::from_iter(replicas.iter().map(|server| format!("{}/{alias}", server.name())));
    let slots = replicas.iter().map(|server| endpoints::slots(server)).min();
    json!({"strategy": "spillover", "targets": targets, "settings": {"spillover": slots}})
}
