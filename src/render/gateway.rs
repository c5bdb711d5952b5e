//! A host's gateway, and what becomes of a server behind one.

use super::{Command, unit};
use crate::config::{Fleet, Host, Manager, SecretFile, Server, Site};
use crate::deploy::{GatewaySpec, KeySource, PeerSpec, PublicPort, Route, TlsFiles};
use crate::llama::{Key, Meaning, argv};

/// The settings that are about a server's public port, which the gateway then has.
const OF_THE_PORT: [Key; 6] = [Key::Bind, Key::Port, Key::ApiKey, Key::ApiKeyFile, Key::SslKeyFile, Key::SslCertFile];
const KEY_VARIABLE: &str = "LLAMA_API_KEY";

pub fn gateway(fleet: &Fleet, host: &Host, site: &Site) -> Option<GatewaySpec> {
    let gateway = host.gateway.as_ref()?;
    let on_host = |file: &SecretFile| fleet.host_path(&file.path_on_host(&host.state_dir));
    let address = gateway.port.map(|port| PublicPort {
        bind: gateway.bind.clone(),
        port,
        keys: gateway.api_key_file.iter().map(on_host).map(KeySource::File).collect(),
        tls: gateway
            .tls
            .as_ref()
            .map(|[certificate, key]| TlsFiles { certificate: on_host(certificate), key: on_host(key) }),
    });
    let peer = |peer: &Host| {
        let (its, port) = peer.gateway_address()?;
        let address = peer.client_address(&its.bind);
        (peer.ssh == host.ssh || !crate::base::address::is_loopback(address)).then(|| PeerSpec {
            host: peer.name.clone(),
            address: address.into(),
            port,
            is_tls: its.tls.is_some(),
            key_file: key_for(host, peer).map(on_host),
        })
    };
    Some(GatewaySpec {
        address,
        url: host.gateway_url(),
        hold: gateway.hold,
        keep_alive: gateway.keep_alive,
        peers: fleet.hosts_named_by(host).filter_map(peer).collect(),
        unit: (site.manager != Manager::None).then(|| unit::gateway(site)),
        limits: None,
    })
}

/// The peer's own keys, where the controller has them to give; and otherwise this host's, which it must then take.
fn key_for<'a>(host: &'a Host, peer: &'a Host) -> Option<&'a SecretFile> {
    match peer.gateway.as_ref()?.api_key_file.as_ref()? {
        local @ SecretFile::Local(_) => Some(local),
        SecretFile::OnHost(_) => host.gateway.as_ref()?.api_key_file.as_ref(),
    }
}

/// All that a host's gateway reads, whether the host or the controller has it.
pub fn secrets_of_gateway<'a>(fleet: &'a Fleet, host: &'a Host) -> impl Iterator<Item = &'a SecretFile> {
    let own = host.gateway.iter().flat_map(|gateway| gateway.api_key_file.iter().chain(gateway.tls.iter().flatten()));
    own.chain(fleet.hosts_named_by(host).filter_map(|peer| key_for(host, peer)))
}

/// Takes all that is about its public port out of a server's command, so that changing any of it reloads no model.
pub(super) fn take_route(fleet: &Fleet, server: &Server, command: &mut Command) -> Route {
    let (settings, build) = (server.settings(), server.build.as_deref().ok());
    let is_of_the_port = |meaning: &Meaning| matches!(meaning, Meaning::Set(key, _) if OF_THE_PORT.contains(key));
    let path = |key| settings.text(key).map(|path| fleet.host_path(path));
    let mut keys = Vec::from_iter(path(Key::ApiKeyFile).map(KeySource::File));
    keys.extend(settings.text(Key::ApiKey).filter(|list| !list.is_empty()).map(|list| KeySource::List(list.into())));
    let of_variable = |(name, _): &mut (String, String)| name == KEY_VARIABLE;
    keys.extend(
        command
            .env
            .extract_if(.., of_variable)
            .filter(|(_, list)| !list.is_empty())
            .map(|(_, list)| KeySource::List(list)),
    );
    keys.extend(command.env_files.extract_if(.., of_variable).map(|(_, path)| KeySource::ListFile(path)));
    keys.dedup();

    command.flags.retain(|flag| !argv::parse(flag, build).iter().any(|argument| is_of_the_port(&argument.meaning)));
    command.env.retain(|(name, value)| {
        !argv::parse_variable(name, value, build).is_some_and(|meaning| is_of_the_port(&meaning))
    });
    let tls = path(Key::SslCertFile).zip(path(Key::SslKeyFile)).map(|(certificate, key)| TlsFiles { certificate, key });
    let bind = settings.text(Key::Bind).unwrap_or_default().into();
    Route {
        own_port: server.own_port().map(|port| PublicPort { bind, port, keys, tls }),
        aliases: server.aliases().into_iter().map(str::to_owned).collect(),
        prefix: settings.text(Key::ApiPrefix).unwrap_or_default().into(),
    }
}
