//! `fleet inspect`.
