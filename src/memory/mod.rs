//! Placement and the memory estimate.
