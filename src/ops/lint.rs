//! `fleet lint`.
