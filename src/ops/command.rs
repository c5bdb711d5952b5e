//! `fleet command`.
