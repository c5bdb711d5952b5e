//! End-to-end tests of tune.
