//! How much memory a server takes, from its settings and its models' digests. Nothing here does I/O.
//!
//! [`estimate`] follows llama-server's own start: it places the weights, sizes the caches, and replays the
//! allocation of a worst-case compute graph. Only the driver's share is fitted. `docs/memory.md` has the overview.

mod admission;
mod balance;
mod cache;
pub mod cards;
mod context;
mod driver;
mod geometry;
mod graph;
mod kernels;
mod model;
mod network;
mod note;
mod outline;
mod place;
mod placement;
mod probed;
mod projector;
mod ram;
mod report;
mod retype;
mod slices;
mod speculation;
mod total;
mod turns;
mod weights;
mod workload;

pub use admission::{Capacity, Demand, GpuAccount, Ledger, RamAccount, RamVerdict, Shortfall};
pub use cards::Card;
use context::Part;
pub use driver::Overhead;
use geometry::Geometry;
pub use model::Model;
use network::{Pass, Purpose};
pub use note::{Note, Provenance};
pub use outline::{Extent, Stack, extent, stack};
use place::{MAX_GPUS, PerPlace, Place};
use placement::{Placement, allocated_bytes, named_device};
pub use report::{Buffers, DeviceUse, Estimate, LayerCache, RamUse};
pub use retype::{Portion, Retype, retype};
pub use total::estimate;
pub use turns::{CardLimit, Limits, LoadableSets};
use weights::{Weight, Weights, sort_weights};
use workload::Result;
pub use workload::{EstimateError, Workload};

pub use crate::llama::Confidence;

/// The product of some dimensions. It stops at 16 TiB, so that no sum of such sizes can overflow.
fn product<const N: usize>(factors: [u64; N]) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul).min(1 << 44)
}
