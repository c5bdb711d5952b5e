//! Small helpers that know nothing of llama.cpp or of fleets.

pub mod address;
pub mod files;
pub mod machine;
pub mod secret;
pub mod text;
pub mod tls;
pub mod units;
