//! A resolved profile as a command line, a unit, a server for a host to run, or an export. Nothing here does I/O.

mod command;
mod escape;
pub mod export;
mod gateway;
mod hardening;
mod probe;
mod refusals;
mod server;
mod unit;

pub use command::{Command, Shipping, command};
pub use gateway::{gateway, secrets_of_gateway};
pub use probe::probe;
pub use refusals::refusals;
pub use server::{CONFIG_INI, boot_unit, server};
pub use unit::{launch_in, recorder as recorder_unit};
