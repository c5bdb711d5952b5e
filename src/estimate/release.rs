//! How builds of llama.cpp differ in memory.
//!
//! None of these changes has a flag of its own, so a build is dated by flags that arrived at about the same time.

use crate::llama::{Build, Key};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    /// Such as b6441.
    Autumn2025,
    /// Such as b7880 and b9222.
    Early2026,
    Mid2026,
    Late2026,
}

impl Release {
    pub fn of(build: Option<&Build>) -> Self {
        match build {
            None => Self::Late2026,
            Some(build) if build.supports(Key::LoadMode) => Self::Late2026,
            Some(build) if build.supports(Key::CheckpointMinStep) => Self::Mid2026,
            Some(build) if build.supports(Key::Fit) => Self::Early2026,
            Some(_) => Self::Autumn2025,
        }
    }

    /// Before, the output layer was the last to leave the CPU, and a slot could exceed the trained context.
    pub fn offloads_output_first(self) -> bool {
        self >= Self::Early2026
    }

    pub fn caps_slot_context(self) -> bool {
        self >= Self::Early2026
    }

    pub fn yarn_lifts_the_cap(self) -> bool {
        self >= Self::Late2026
    }

    /// Before, logits were reserved for every token of a batch.
    pub fn limits_outputs(self) -> bool {
        self >= Self::Mid2026
    }

    /// Before, flash attention converted an f32 mask, and took f16 copies of the cache from the scratch pool.
    pub fn reserves_flash_attention(self) -> bool {
        self >= Self::Mid2026
    }

    pub fn rotates_quantized_caches(self) -> bool {
        self >= Self::Mid2026
    }

    /// Rotation matrices, and the hidden states that drafts read, have buffers on the GPU instead of being inputs.
    pub fn keeps_inputs_on_device(self) -> bool {
        self >= Self::Late2026
    }

    /// A graph has a second input path, for batches of text and images together.
    pub fn mixes_batches(self) -> bool {
        self >= Self::Late2026
    }

    /// The inputs of a fused kernel stay allocated until its last operation.
    pub fn holds_fused_inputs(self) -> bool {
        self >= Self::Late2026
    }

    /// Before, an embedding server also kept logits for a whole batch, which can be gigabytes of RAM.
    pub fn pools_without_logits(self) -> bool {
        self >= Self::Late2026
    }

    pub fn pads_encoder_batches(self) -> bool {
        self >= Self::Late2026
    }

    /// Flash attention on one stream also takes a list of each slot's cells.
    pub fn lists_cells(self) -> bool {
        self >= Self::Late2026
    }

    /// A view cannot be overwritten, so the residual sum then overwrites its other source.
    pub fn reshapes_recurrent_results(self) -> bool {
        self < Self::Late2026
    }

    pub fn samples_drafts_on_device(self) -> bool {
        self >= Self::Mid2026
    }

    pub fn gives_blas_a_workspace(self) -> bool {
        self >= Self::Late2026
    }

    /// Before, an architecture that could draft with its prediction layers loaded them whether it did or not.
    pub fn skips_unused_prediction_layers(self) -> bool {
        self >= Self::Late2026
    }

    /// Layers that only read another's cache skip the tokens that need no output.
    pub fn prunes_shared_layers(self) -> bool {
        self >= Self::Late2026
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_builds_are_dated_by_their_flags() {
        let release = |name: &str| {
            let path = format!("{}/tests/data/builds/{name}.json", env!("CARGO_MANIFEST_DIR"));
            Release::of(Some(&serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()))
        };
        use Release::*;
        let releases = ["b6441", "b7880", "b9222", "2026-07", "2026-12"].map(release);
        assert_eq!(releases, [Autumn2025, Early2026, Early2026, Mid2026, Late2026]);
    }
}
