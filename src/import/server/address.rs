//! Where clients reached a server, and who could: at its own port, or at its proxy's.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{ImportedServer, Stated};
use crate::base::address::is_loopback;
use crate::import::command::{BehindProxy, StartCommand};
use crate::import::{Dropped, Usage, Word};
use crate::llama::{Key, Value};

/// A gateway has keys of the same names.
const KEYS: [Key; 5] = [Key::Bind, Key::Port, Key::ApiKeyFile, Key::SslKeyFile, Key::SslCertFile];

/// Settings, of which only those of an address count.
pub type Address = BTreeMap<Key, Stated<Value>>;

#[derive(Clone, Copy)]
pub struct Exposure {
    pub is_public: bool,
    pub has_keys: bool,
}

impl Exposure {
    pub fn new(bind: Option<&str>, has_keys: bool) -> Exposure {
        Exposure { is_public: bind.is_some_and(|bind| !is_loopback(bind)), has_keys }
    }

    pub fn of(address: &Address) -> Exposure {
        let bind = address.get(&Key::Bind).and_then(|stated| stated.value.as_ref().ok()?.as_text());
        Exposure::new(bind, address.contains_key(&Key::ApiKeyFile))
    }

    pub fn is_more_open_than(self, other: Exposure) -> bool {
        (self.is_public && !other.is_public) || (other.has_keys && !self.has_keys)
    }
}

impl ImportedServer {
    pub fn address(&self) -> &Address {
        self.shared_address.as_ref().unwrap_or(&self.settings)
    }

    pub fn address_mut(&mut self) -> &mut Address {
        self.shared_address.as_mut().unwrap_or(&mut self.settings)
    }

    pub fn exposure(&self) -> Exposure {
        Exposure::of(self.address())
    }

    /// Its own port was only for the proxy, and so was its own alias. A key of its own guarded it through the proxy too.
    pub(super) fn go_behind(&mut self, behind: &BehindProxy, usage: &mut Usage) {
        let mut proxy = ImportedServer::read(StartCommand::clone(&behind.proxy), usage);
        let mut shared: Address = proxy.settings.extract_if(.., |key, _| KEYS.contains(key)).collect();
        self.secrets.append(&mut proxy.secrets);
        self.notes.append(&mut proxy.notes);

        let names = Word::join(&behind.names, ",");
        let alias = Value::text(names.split(',').map(str::trim).unique().join(","));
        let own = Vec::from_iter(self.settings.extract_if(.., |key, _| KEYS.contains(key) || *key == Key::Alias));
        for (key, stated) in own {
            let is_kept = |value: &Value| match key {
                Key::Alias => names.split(',').any(|name| value.as_text() == Some(name)),
                _ => key == Key::Bind || proxy_has(&shared, key, &stated),
            };
            if key == Key::ApiKeyFile && !shared.contains_key(&key) {
                shared.insert(key, stated);
            } else if let Some(value) = stated.value.as_ref().ok().filter(|value| !is_kept(value)) {
                self.note(Dropped, &stated.place(), format!("`{}: {value}`: only the proxy used it", key.name()));
            }
        }
        if !behind.names.is_empty() {
            self.settings.insert(Key::Alias, Stated::new(Ok(alias), [&names]));
        }
        self.shared_address = Some(shared);
    }
}

/// A router hands its own flags on.
fn proxy_has(shared: &Address, key: Key, stated: &Stated<Value>) -> bool {
    shared.get(&key).is_some_and(|of_proxy| of_proxy.places.contains(&stated.place()))
}
