//! Where clients find each server, and what it offers. Fields may be added; none may change its name or meaning.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Export, ExportSource, Remarks};
use crate::base::address;
use crate::base::secret::looks_secret;
use crate::config::{EnvValue, Gateway, Host, Server};
use crate::deploy::ServiceKind;
use crate::llama::Key;
use crate::render::server::direct_url;

pub(super) const KEY_VARIABLE: &str = "LLAMA_API_KEY";

#[derive(Serialize)]
struct Endpoints<'a> {
    endpoints: Vec<Endpoint<'a>>,
    gateways: Vec<GatewayEndpoint<'a>>,
}

/// One address for several models, chosen by a request's `model`.
#[derive(Serialize)]
struct GatewayEndpoint<'a> {
    host: &'a str,
    url: String,
    openai_url: String,
    needs_key: bool,
    models: BTreeSet<&'a str>,
}

#[derive(Serialize)]
struct Endpoint<'a> {
    name: &'a str,
    host: &'a str,
    alias: &'a str,
    aliases: Vec<&'a str>,
    url: String,
    openai_url: String,
    needs_key: bool,
    /// Its host's gateway, where that serves it under its alias.
    gateway_url: Option<String>,
    /// Whether a request may first have to wait for it to load.
    on_demand: bool,
    service: ServiceKind,
    slots: u64,
    ctx_per_slot: Option<u64>,
}

pub fn endpoints(source: &ExportSource) -> Export {
    let (mut endpoints, mut remarks) = (Vec::new(), Remarks::default());
    let servers = deployed(source, &mut remarks);
    for &server in &servers {
        let (url, aliases) = (url(server, &mut remarks), server.aliases());
        endpoints.push(Endpoint {
            name: server.name(),
            host: &server.profile.host.name,
            alias: aliases[0],
            aliases,
            openai_url: format!("{url}/v1"),
            url,
            needs_key: url_needs_key(server),
            gateway_url: server.profile.host.gateway_url().filter(|_| server.profile.is_behind_gateway),
            on_demand: server.profile.is_on_demand(),
            service: ServiceKind::of(server.settings()),
            slots: slots(server),
            ctx_per_slot: server.estimate.as_ref().ok().map(|estimate| estimate.ctx_per_slot),
        });
    }
    let mut gateways = Vec::new();
    for (host, url) in hosts_with_gateways(source, &servers) {
        let hosts: Vec<&str> =
            source.survey.fleet.hosts_named_by(host).chain([host]).map(|it| it.name.as_str()).collect();
        let is_served = |it: &&Endpoint| it.gateway_url.is_some() && hosts.contains(&it.host);
        let models = endpoints.iter().filter(is_served).flat_map(|it| it.aliases.iter().copied()).collect();
        let needs_key = host.gateway.as_ref().is_some_and(|gateway| gateway.api_key_file.is_some());
        gateways.push(GatewayEndpoint { host: &host.name, openai_url: format!("{url}/v1"), url, needs_key, models });
    }
    Export::of_json(Endpoints { endpoints, gateways }, remarks)
}

/// The hosts whose gateways have an address and serve any of these, each with that address.
pub(super) fn hosts_with_gateways<'a>(
    source: &ExportSource<'a>,
    servers: &[&'a Server<'a>],
) -> Vec<(&'a Host, String)> {
    let fleet = source.survey.fleet;
    let serves_any = |host: &&Host| {
        let mut hosts = fleet.hosts_named_by(host).chain([*host]);
        hosts.any(|it| {
            servers.iter().any(|server| server.profile.is_behind_gateway && server.profile.host.name == it.name)
        })
    };
    let hosts = fleet.hosts.iter().map(AsRef::as_ref).filter(|host: &&Host| host.enabled).filter(serves_any);
    hosts.filter_map(|host| Some((host, host.gateway_url()?))).collect()
}

/// The gateway whose address is a server's only one.
pub(super) fn gateway_of<'a>(server: &'a Server) -> Option<&'a Gateway> {
    server.profile.host.gateway.as_ref().filter(|_| server.own_port().is_none())
}

/// The servers that `fleet apply` would leave running.
pub(super) fn deployed<'a>(source: &ExportSource<'a>, remarks: &mut Remarks) -> Vec<&'a Server<'a>> {
    let (enabled, disabled): (Vec<_>, _) =
        source.running(remarks).into_iter().partition(|server| server.profile.host.enabled);
    for server in disabled {
        remarks.note(server, format!("left out, since {} is disabled", server.profile.host.name));
    }
    enabled
}

/// The URL that every route hangs from.
pub(super) fn url(server: &Server, remarks: &mut Remarks) -> String {
    let Some(public) = &server.profile.public_url else { return own_url(server, remarks) };
    let (scheme, rest) = public.split_once("://").unwrap_or_default();
    let authority = if looks_secret(public) { rest } else { rest.split(['/', '?', '#']).next().unwrap_or_default() };
    let rest = &rest[authority.rfind('@').map_or(0, |at| at + 1)..];
    let bare = rest.split(['?', '#']).next().unwrap_or_default();
    if authority.contains('@') || bare != rest {
        remarks.loss(server, "the login or query in `public_url` is left out, since it may be a secret");
    }
    // People give the address that they paste into a client, which often ends in the API's version.
    let bare = bare.trim_end_matches('/');
    format!("{scheme}://{}", bare.strip_suffix("/v1").unwrap_or(bare))
}

/// The same, past any proxy.
pub(super) fn own_url(server: &Server, remarks: &mut Remarks) -> String {
    let host = &server.profile.host;
    if is_on_loopback(server) && host.ssh.is_some() {
        let cure = "set `bind`, or `public_url` for a tunnel";
        remarks.loss(server, format!("bound to loopback, so the address works only on {}; {cure}", host.name));
    } else if bind(server).is_some_and(address::is_wildcard) && host.ssh.is_none() && host.address.is_none() {
        remarks.note(server, format!("{} has no `address`, so the URL works only on that machine", host.name));
    }
    direct_url(server)
}

fn bind<'a>(server: &'a Server) -> Option<&'a str> {
    gateway_of(server).map(|gateway| gateway.bind.as_str()).or(server.settings().text(Key::Bind))
}

pub(super) fn is_on_loopback(server: &Server) -> bool {
    bind(server).is_some_and(address::is_loopback)
}

pub(super) fn slots(server: &Server) -> u64 {
    let declared = server.settings().int(Key::Parallel).unwrap_or(1) as u64;
    server.estimate.as_ref().map_or(declared, |estimate| estimate.slots)
}

pub(super) fn needs_key(server: &Server) -> bool {
    server.settings().has(Key::ApiKeyFile)
        || server.profile.env.get(KEY_VARIABLE).is_some_and(|key| *key != EnvValue::Text(String::new()))
}

/// The same at its URL, which may be its gateway's.
pub(super) fn url_needs_key(server: &Server) -> bool {
    gateway_of(server).map_or(needs_key(server), |gateway| gateway.api_key_file.is_some())
}

/// The file on its host that holds its keys.
pub(super) fn key_file<'a>(server: &'a Server) -> Option<&'a str> {
    match server.profile.env.get(KEY_VARIABLE) {
        Some(EnvValue::File(path)) => Some(path),
        _ => server.settings().text(Key::ApiKeyFile),
    }
}
