//! `fleet fit`.

pub mod rewrite;
