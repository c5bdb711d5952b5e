//! `fleet export`.
