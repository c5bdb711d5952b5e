//! `fleet render`.
