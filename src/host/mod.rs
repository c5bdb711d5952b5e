//! All that runs on a host: probing it, its store, the transaction and the supervisor.

pub mod agent;
pub mod client;
pub mod engine;
pub mod gateway;
pub mod hub;
pub mod probe;
mod socket;
mod spool;
pub mod store;
pub mod supervise;
