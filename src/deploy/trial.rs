//! A sweep of candidates for one server, and what was measured of each.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Launch, Pins, ServerSpec, Stamps};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    /// Each candidate runs under this server's name, in its place.
    pub server: String,
    /// In the order to try them, each with the id that its `Trial` is kept under.
    pub candidates: Vec<(String, ServerSpec)>,
    pub load: Load,
    /// For all of it, until what was running serves again.
    pub budget: Option<Duration>,
}

/// The requests that each candidate is timed with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    pub prompt: Prompt,
    pub generated_tokens: u64,
    /// Timed requests, after one that warms the server up.
    pub repeats: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prompt {
    /// Made-up prose of this length, which differs between requests and not between candidates.
    Tokens(u64),
    Text(String),
}

/// A digest of all that a measurement depends on. The port is not among that, and differs between sweeps.
pub fn trial_id(launch: &Launch, stamps: &BTreeMap<String, Stamps>, pins: &Pins, load: &Load) -> String {
    let inputs = (without_port(&launch.argv), &launch.env, &launch.gpus, stamps, pins, load);
    hex::encode(Sha256::digest(serde_json::to_vec(&inputs).unwrap_or_default()))
}

fn without_port(argv: &[String]) -> Vec<&String> {
    let value = argv.iter().position(|word| word == "--port").map(|flag| flag + 1);
    argv.iter().enumerate().filter(|(index, _)| Some(*index) != value).map(|(_, word)| word).collect()
}

/// How one candidate did. A host keeps these for a day, so that a sweep can resume.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// Seconds since 1970.
    pub time: u64,
    pub result: Result<Measured, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub load_seconds: f64,
    pub samples: Vec<Sample>,
    /// The most that the driver reported, by card index.
    pub peak_mib: BTreeMap<usize, u64>,
    /// The most RAM that it held, mapped weights included.
    pub resident_mib: u64,
}

/// One request, as the server timed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub prompt_tokens: u64,
    /// Tokens a second.
    pub prefill: f64,
    pub generation: f64,
    pub drafted: u64,
    pub accepted: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_equals_the_port_still_counts() {
        let argv = ["llama-server", "--ctx-size", "61300", "--port", "61300", "--seed", "61300"].map(String::from);
        assert_eq!(without_port(&argv), ["llama-server", "--ctx-size", "61300", "--port", "--seed", "61300"]);
    }
}
