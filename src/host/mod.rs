//! All that runs on a host: probing it, its downloads, the transaction and the supervisor.

pub mod agent;
pub mod client;
pub mod gateway;
pub mod hub;
pub mod probe;
mod socket;
pub mod supervise;
