//! The rules, in groups. A new one is a file in a group's folder, and its name in that group's list.

mod build;
mod cache;
mod context;
mod draft;
mod environment;
mod files;
mod flags;
mod limits;
pub(super) mod memory;
mod placement;
mod policy;
mod serving;

use super::Rule;

/// Each with its title, in the order of the rules page.
pub static GROUPS: &[(&str, &[&Rule])] = &[
    ("Files", files::RULES),
    ("Flags", flags::RULES),
    ("The build", build::RULES),
    ("The KV cache", cache::RULES),
    ("Context and batches", context::RULES),
    ("Placement", placement::RULES),
    ("Speculative decoding", draft::RULES),
    ("The environment", environment::RULES),
    ("Serving", serving::RULES),
    ("Memory", memory::RULES),
    ("Limits", limits::RULES),
    ("Policy", policy::RULES),
];
