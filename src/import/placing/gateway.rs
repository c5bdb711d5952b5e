//! Gives the host a gateway at a proxy's address, and keeps out of a gateway what it would open wider.

use anyhow::Result;

use super::destination::Destination;
use crate::config::{Entry, Profile, Yaml};
use crate::import::defaults::USUAL_PORT;
use crate::import::reading::FoundServer;
use crate::import::{Address, Exposure, ImportNote, ImportedServer, Review, Stated, Todo};
use crate::llama::{Key, Value};

/// The address that a host's gateway has, or will have.
pub struct HostGateway {
    pub port: Option<i64>,
    exposure: Exposure,
    /// Its keys that are `TODO`.
    pub todos: Vec<String>,
    /// About `fleet.yaml`, so they stay out of any profile.
    pub notes: Vec<ImportNote>,
}

fn port_of(address: &Address) -> Option<i64> {
    address.get(&Key::Port).map_or(Some(USUAL_PORT), |stated| stated.value.as_ref().ok()?.as_int())
}

impl HostGateway {
    pub fn provide(servers: &[&mut FoundServer], destination: &mut Destination) -> Result<Option<HostGateway>> {
        let host = destination.host()?;
        if let Some((gateway, port)) = host.gateway_address() {
            let exposure = Exposure::new(Some(&gateway.bind), gateway.api_key_file.is_some());
            return Ok(Some(HostGateway { port: Some(port.into()), exposure, todos: Vec::new(), notes: Vec::new() }));
        }
        let mut shared =
            servers.iter().filter_map(|found| Some((&found.server, found.server.shared_address.as_ref()?)));
        let Some((first, address)) = shared.next() else { return Ok(None) };
        let (mut address, place) = (address.clone(), &first.origin.place);
        let stated = |value| Stated { value, places: vec![place.clone()] };
        address.entry(Key::Port).or_insert(stated(Ok(Value::Int(USUAL_PORT))));
        // If any of its models asked for a key, all must.
        if let Some(keys) = shared.find_map(|(_, other)| other.get(&Key::ApiKeyFile)) {
            address.entry(Key::ApiKeyFile).or_insert(keys.clone());
        }
        let (port, exposure, mut notes) = (port_of(&address), Exposure::of(&address), Vec::new());

        let is_neighbour = |other: &&Profile| other.host.name == host.name && !other.is_direct();
        let neighbours = Vec::from_iter(destination.profiles().filter(is_neighbour));
        if !neighbours.is_empty() && host.gateway.is_none() {
            notes.push(ImportNote::new(
                Review,
                place,
                "the host's other servers restart once, to go behind its new gateway",
            ));
        }
        let is_closed = |other: &&&Profile| !Exposure::new(other.settings.text(Key::Bind), false).is_public;
        if let Some(other) = neighbours.iter().find(is_closed).filter(|_| exposure.is_public) {
            let cure = "give such profiles `direct: true`, and write the proxy's address here";
            address
                .insert(Key::Bind, stated(Err(format!("it would open `{}` to the network too; {cure}", other.name))));
        }

        let (mut entries, mut todos) = (Vec::new(), Vec::new());
        for (key, stated) in &address {
            entries.push(match &stated.value {
                Ok(value) => Entry::new(key.name(), Yaml::from(value)),
                Err(cause) => {
                    let (name, cause) =
                        (format!("gateway.{}", key.name()), ImportNote::new(Todo, place, cause).message);
                    notes.push(ImportNote::new(Todo, &stated.place(), format!("`{name}` in fleet.yaml: {cause}")));
                    todos.push(name);
                    Entry::new(key.name(), Yaml::Todo).remark(cause)
                }
            });
        }
        if !destination.add_gateway(entries) {
            let message =
                "fleet.yaml has no safe place for the host's `gateway`; add it with the proxy's address and keys";
            notes = vec![ImportNote::new(Todo, place, message)];
        }
        Ok(Some(HostGateway { port, exposure, todos, notes }))
    }

    /// The key that a server needs, if the gateway would let in anyone whom the original did not.
    pub fn admit(&self, server: &mut ImportedServer) -> Option<Entry> {
        let place = server.origin.place.clone();
        if let Some((own, port)) =
            server.shared_address.as_ref().and_then(port_of).zip(self.port).filter(|(a, b)| a != b)
        {
            server.note(
                Review,
                &place,
                format!("its clients must move from port {own} to the host's gateway, at {port}"),
            );
        }
        if !self.exposure.is_more_open_than(server.exposure()) {
            return None;
        }
        let reason = "the host's gateway is more open than the original was";
        if server.shared_address.is_none() {
            return Some(Entry::new("direct", Yaml::bare(true)).remark(reason));
        }
        let cause = format!("{reason}; close the gateway as far, and remove this line");
        server.note(Todo, &place, format!("`direct`: {cause}"));
        Some(Entry::new("direct", Yaml::Todo).remark(cause))
    }
}
