//! The rules. A new one is a file here, and its name in this list.

/// What most rules need.
mod prelude {
    pub(super) use crate::facts::Gap;
    pub(super) use crate::lint::report::Sink;
    pub(super) use crate::lint::rule::Check;
    pub(super) use crate::lint::{Rule, Severity};
    pub(super) use crate::llama::Key;
    pub(super) use crate::survey::{Server, Survey};
}

macro_rules! rules {
    ($($name:ident,)+) => {
        /// In the order of the rules page.
        pub static RULES: &[&super::Rule] = &[$(&$name::RULE),+];
    };
}

mod bad_argument;
mod duplicate_key;
mod invalid_value;
mod locked_key;
mod missing_key;
mod no_estimate;
mod port_clash;
mod quantized_v;
mod ram_overfilled;
mod reserved_env;
mod unknown_key;
mod unknown_name;
mod unrenderable;
mod unsupported_flag;
mod vram_overfilled;
mod yaml_syntax;

rules! {
    yaml_syntax,
    duplicate_key,
    unknown_key,
    invalid_value,
    missing_key,
    unknown_name,
    locked_key,
    bad_argument,
    unsupported_flag,
    unrenderable,
    quantized_v,
    reserved_env,
    port_clash,
    no_estimate,
    vram_overfilled,
    ram_overfilled,
}
