//! Where clients find each server, and what it offers. Fields may be added; none may change its name or meaning.

use serde::Serialize;

use super::{Export, ExportSource, Remarks};
use crate::base::address;
use crate::base::secret::looks_secret;
use crate::config::{EnvValue, Server};
use crate::deploy::ServiceKind;
use crate::llama::Key;
use crate::render::server::direct_url;

pub(super) const KEY_VARIABLE: &str = "LLAMA_API_KEY";

#[derive(Serialize)]
struct Endpoints<'a> {
    endpoints: Vec<Endpoint<'a>>,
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
    service: ServiceKind,
    slots: u64,
    ctx_per_slot: Option<u64>,
}

pub fn endpoints(source: &ExportSource) -> Export {
    let (mut endpoints, mut remarks) = (Vec::new(), Remarks::default());
    for server in deployed(source, &mut remarks) {
        let (url, aliases) = (url(server, &mut remarks), server.aliases());
        endpoints.push(Endpoint {
            name: server.name(),
            host: &server.profile.host.name,
            alias: aliases[0],
            aliases,
            openai_url: format!("{url}/v1"),
            url,
            needs_key: needs_key(server),
            service: ServiceKind::of(server.settings()),
            slots: slots(server),
            ctx_per_slot: server.estimate.as_ref().ok().map(|estimate| estimate.ctx_per_slot),
        });
    }
    Export::of_json(Endpoints { endpoints }, remarks)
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
    server.settings().text(Key::Bind)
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

/// The file on its host that holds its keys.
pub(super) fn key_file<'a>(server: &'a Server) -> Option<&'a str> {
    match server.profile.env.get(KEY_VARIABLE) {
        Some(EnvValue::File(path)) => Some(path),
        _ => server.settings().text(Key::ApiKeyFile),
    }
}
