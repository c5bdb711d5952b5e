//! Reads the machine that this process runs on.

pub mod gpus;
mod inventory;
pub mod libraries;
mod local;
pub mod port;
pub mod process;
pub mod runtime;
pub mod stamps;
pub mod traffic;

pub use inventory::{available_ram, hardware, read_gguf, read_model, read_runtime, total_ram};
pub use local::{gather_facts, read_shipped};
