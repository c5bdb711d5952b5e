//! What is known about hosts, runtimes and models, and the lock that keeps it.

pub mod cards;
mod discovery;
pub mod gpus;
mod instance;
mod inventory;
pub mod json;
mod known;
mod lock;
mod measurement;
mod pinned;
pub mod runtime;
pub mod stamps;
mod sysfs;

pub use discovery::{Discovery, FoundRuntime};
pub use instance::{Gap, GapKind, Instance};
pub use inventory::{HostFacts, Inventory, RuntimeFacts, machine_name, query_for, runtime_query, total_ram};
pub use known::{Facts, Gpu, KnownHost, gpus_of};
pub use lock::{Access, Lock, LockedHost};
pub use measurement::{MeasuredCard, Measurement};
pub use pinned::{PinnedModel, remote_names};
