//! What is known about hosts, runtimes and models, and the lock that keeps it.

mod build_pin;
mod instance;
mod inventory;
pub mod json;
mod known;
mod lock;
mod measurement;
mod pinned;
mod probe;

pub use build_pin::{BuildContent, BuildPin, Hold, Image, patch_hash};
pub use instance::{Blocker, BlockerKind, Instance};
pub use inventory::{DetectedGpu, HostFacts, Inventory, RuntimeFacts};
pub use known::{Facts, Machine, gpus_of};
pub use lock::{Access, Lock};
pub use measurement::{MeasuredCard, Measurement};
pub use pinned::{PinnedModel, remote_names};
pub use probe::{LockedProbe, ProbeAnswer};
