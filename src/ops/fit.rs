//! `fleet fit`.
