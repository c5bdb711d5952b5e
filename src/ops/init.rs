//! `fleet init`.
