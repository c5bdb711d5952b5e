//! End-to-end tests of init.
