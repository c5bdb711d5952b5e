//! Where a buffer lives.

use std::ops::{Index, IndexMut};

/// `GGML_SCHED_MAX_BACKENDS`, less the CPU.
pub const MAX_GPUS: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Host,
    /// A position in the workload's cards.
    Gpu(u8),
}

impl Place {
    pub fn all() -> impl Iterator<Item = Place> {
        std::iter::once(Self::Host).chain((0..MAX_GPUS as u8).map(Self::Gpu))
    }

    pub fn gpu(self) -> Option<usize> {
        match self {
            Self::Host => None,
            Self::Gpu(position) => Some(position.into()),
        }
    }

    pub fn is_gpu(self) -> bool {
        self != Self::Host
    }
}

#[derive(Clone, Debug, Default)]
pub struct PerPlace<T>([T; MAX_GPUS + 1]);

impl<T> Index<Place> for PerPlace<T> {
    type Output = T;

    fn index(&self, place: Place) -> &T {
        &self.0[place.gpu().unwrap_or(MAX_GPUS)]
    }
}

impl<T> IndexMut<Place> for PerPlace<T> {
    fn index_mut(&mut self, place: Place) -> &mut T {
        &mut self.0[place.gpu().unwrap_or(MAX_GPUS)]
    }
}
