//! The rules, in groups. A new one is a file in a group's folder, and its name in that group's list.

mod cache;
mod context;
mod draft;
mod environment;
mod files;
mod flags;
pub(super) mod memory;
mod placement;
mod policy;
mod serving;

use super::Rule;

pub struct Group {
    pub title: &'static str,
    pub rules: &'static [&'static Rule],
}

/// In the order of the rules page.
pub static GROUPS: &[&Group] = &[
    &files::GROUP,
    &flags::GROUP,
    &cache::GROUP,
    &context::GROUP,
    &placement::GROUP,
    &draft::GROUP,
    &environment::GROUP,
    &serving::GROUP,
    &memory::GROUP,
    &policy::GROUP,
];
