//! `fleet import`.
