//! A llama-swap configuration that starts nothing, and has each server as a peer.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::{Export, Remarks, Source, endpoints, names, yaml};
use crate::config::survey::Server;

/// The key that clients give to llama-swap itself.
const FRONT_KEY: &str = "LLAMA_SWAP_API_KEY";
/// llama-swap replaces this wherever it stands, and has no escape for it.
const MACRO: &str = "${";

pub fn llama_swap(source: &Source) -> Export {
    let mut remarks = Remarks::default();
    let (mut peers, mut has_keys) = (Map::new(), false);
    let mut serving: BTreeMap<&str, Vec<&Server>> = BTreeMap::new();
    for server in endpoints::deployed(source, &mut remarks) {
        let url = endpoints::url(server, &mut remarks);
        if url.contains(MACRO) {
            remarks.loss(server, "left out, since llama-swap would take part of its `public_url` for a macro");
            continue;
        }
        let models = models(server, &mut remarks);
        models.iter().for_each(|model| serving.entry(model).or_default().push(server));
        // A reply that is not streamed sends no header until it is whole, and llama-swap would wait only a minute.
        let mut peer = json!({"proxy": url, "models": models, "timeouts": {"responseHeader": 0}});
        if endpoints::needs_key(server) {
            peer["apiKey"] = key_of(server, &mut remarks);
            has_keys = true;
        }
        peers.insert(server.name().into(), peer);
    }

    let mut json = json!({"models": {}, "peers": peers});
    let selectors = serving.iter().filter(|(_, replicas)| replicas.len() > 1);
    let selectors = Map::from_iter(selectors.map(|(&alias, replicas)| (alias.into(), selector(alias, replicas))));
    if !selectors.is_empty() {
        json["selectors"] = selectors.into();
    }
    // It adds each peer's key to whatever it is sent, so without one of its own it would open them all.
    if has_keys {
        json["apiKeys"] = json!([from_environment(FRONT_KEY)]);
        remarks.general_note(format!("set {FRONT_KEY} for llama-swap, to the key that its own clients will give"));
    }
    Export { text: source.heading("llama-swap") + &yaml::write(&json), json, remarks }
}

/// A server with one model answers to any name.
fn models<'a>(server: &'a Server, remarks: &mut Remarks) -> Vec<&'a str> {
    let (macros, plain): (Vec<_>, Vec<_>) =
        endpoints::aliases(server).into_iter().partition(|alias| alias.contains(MACRO));
    let models = if plain.is_empty() { vec![server.name()] } else { plain };
    for alias in macros {
        remarks.loss(server, format!("llama-swap would take the alias `{alias}` for a macro; ask for `{}`", models[0]));
    }
    models
}

fn key_of(server: &Server, remarks: &mut Remarks) -> Json {
    let variable = format!("FLEET_{}_API_KEY", names::variable(server.name()));
    let key = endpoints::key_file(server)
        .map_or("its key".into(), |path| format!("a key from {path} on {}", server.profile.host.name));
    remarks.note(server, format!("set {variable} for llama-swap, to {key}"));
    from_environment(&variable)
}

fn from_environment(variable: &str) -> Json {
    json!(format!("{MACRO}env.{variable}}}"))
}

/// llama-swap has no route for a name that several peers share, unless a selector takes it.
fn selector(alias: &str, replicas: &[&Server]) -> Json {
    let targets = Vec::from_iter(replicas.iter().map(|server| format!("{}/{alias}", server.name())));
    let slots = replicas.iter().map(|server| endpoints::slots(server)).min();
    json!({"strategy": "spillover", "targets": targets, "settings": {"spillover": slots}})
}
