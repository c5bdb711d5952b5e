//! What several commands do alike.

pub mod consent;
pub mod fetch;
pub mod hf_flags;
pub mod hosts;
pub mod load;
pub mod progress;
pub mod proposal;
pub mod rewrite;
pub mod selection;
