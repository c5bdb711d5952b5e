//! The gateway: it owns a host's public ports, checks keys, and holds requests while their server is away.
//!
//! It is two processes. The *keeper* holds the listening sockets and does nothing else, so they stay open while the
//! *relay*, which speaks HTTP, crashes or is replaced. The agent steers the relay by writing its table.

mod body;
mod catalogue;
mod choose;
mod connection;
mod control;
mod deliver;
mod exchange;
mod handover;
mod keeper;
mod keys;
mod metrics;
mod models;
mod path;
mod peers;
mod ports;
mod refusal;
mod relay;
mod reply;
pub mod request;
mod run;
mod servers;
mod tls;
mod turns;
mod upstream;
mod usage;

pub use self::control::ask_relays;
pub use self::keeper::keep;
pub use self::run::run_relay;
pub use self::turns::MEMORY_TIMEOUT;

/// The keeper carries this to the log. Writing fails only when it has gone, which is dealt with elsewhere.
fn say(text: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{text}\n").as_bytes());
}
