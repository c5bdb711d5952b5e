//! The search for settings that fit. Nothing here does I/O.
