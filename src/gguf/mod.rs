//! Reads GGUF headers into digests.
