//! End-to-end tests of adoption.
