//! Models that are named, not stored: their headers by range requests, and their files.
