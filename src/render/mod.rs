//! A resolved profile as a command line, a unit, and a server for a host to run. Nothing here does I/O.

mod command;
mod escape;
mod hardening;
pub mod reference;
mod refusals;
mod server;
mod unit;

pub use command::{Command, Shipping, command};
pub use refusals::refusals;
pub use server::{CONFIG_INI, boot_unit, server};
