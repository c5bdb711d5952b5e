//! What a server can lack for a while. Its supervisor waits for as long as it takes, and a change does not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A driver that is late at boot comes within this time, as a rule.
const CARD_TIMEOUT: Duration = Duration::from_secs(60);
/// Linux keeps a closed connection for 60 s.
const CLOSED_CONNECTIONS_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    File(String),
    /// With the loader's complaint.
    Library(String),
    Address(String),
    /// Something else listens there.
    Port {
        port: u16,
        holder: String,
    },
    /// Nothing listens there, and the connections of the server before it still keep this build from binding.
    ClosedConnections(u16),
    /// With the back end.
    Cards(String),
    /// With the container engine's complaint.
    Engine(String),
}

impl Need {
    /// Follows "waiting for".
    pub fn awaited(&self) -> String {
        match self {
            Need::File(path) => format!("the file {path}"),
            Need::Library(complaint) => format!("a library ({complaint})"),
            Need::Address(address) => format!("the address {address}"),
            Need::Port { port, holder } => format!("port {port}, which is taken by {holder}"),
            Need::ClosedConnections(port) => format!("port {port}, which closed connections hold for up to a minute"),
            Need::Cards(_) => "its cards".into(),
            Need::Engine(complaint) => format!("its container engine ({complaint})"),
        }
    }

    /// Why a change that waits no longer has failed.
    pub fn cause(&self) -> String {
        match self {
            Need::File(path) => format!("{path} is missing"),
            Need::Library(complaint) => format!("the binary does not start: {complaint}"),
            Need::Address(address) => format!("{address} is not an address of this host"),
            Need::Port { port, holder } => format!("port {port} is taken by {holder}"),
            Need::ClosedConnections(port) => format!("port {port} is in use, although nothing listens on it"),
            Need::Engine(complaint) => format!("its container does not start: {complaint}"),
            Need::Cards(backend) => {
                format!("a card is missing, its driver is not loaded, or the build has no {backend} back end")
            }
        }
    }

    /// How long a change waits for it. The rest were there when the plan was made, and will not come by themselves.
    pub fn timeout_in_a_change(&self, start_timeout: Duration) -> Duration {
        match self {
            Need::Cards(_) => start_timeout.min(CARD_TIMEOUT),
            Need::ClosedConnections(_) => CLOSED_CONNECTIONS_TIMEOUT,
            _ => Duration::ZERO,
        }
    }
}
