//! End-to-end tests of fetch.
