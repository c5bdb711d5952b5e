//! What a back end's kernels take beyond their results.

use super::Workload;
use super::cards::Dequantizes;
use super::graph::F16;
use super::product;
use crate::base::GIB;
use crate::llama::{Backend, ReleaseTrait, TensorGroup, TensorType};

/// Up to this many rows, ggml's own kernels multiply float matrices (`ggml_cuda_should_use_mmf`).
const MAX_ROWS_WITHOUT_BLAS: u64 = 16;
/// Up to this many, they multiply quantized ones on every card (`ggml_cuda_should_use_mmq`).
const MAX_ROWS_WITHOUT_CONVERSION: u64 = 128;

#[derive(Clone, Copy)]
pub struct Kernels {
    backend: Backend,
    dequantizes: Dequantizes,
    /// Whether experts in RAM are copied to a card only for a batch that gives each of them enough to do.
    pub offloads_busy_experts: bool,
}

impl Kernels {
    pub fn of(workload: &Workload) -> Self {
        let of_cards = workload.cards.iter().map(|card| card.dequantizes).max();
        let dequantizes = of_cards.filter(|_| workload.backend == Backend::Rocm).unwrap_or(Dequantizes::Nothing);
        Self {
            backend: workload.backend,
            dequantizes,
            offloads_busy_experts: workload.has_trait(ReleaseTrait::OffloadsBusyExperts),
        }
    }

    /// Vulkan's `suballocation_block_size`.
    pub fn chunk_size(self) -> Option<u64> {
        (self.backend == Backend::Vulkan).then_some(GIB)
    }

    /// The scratch of a product with `rows` of input from this many tokens, and whether it goes to cuBLAS.
    pub fn product_needs(self, weight: &TensorGroup, tokens: u64, rows: u64) -> (u64, bool) {
        let (columns, results) = (weight.shape.columns(), weight.shape.rows());
        let needs_blas = tokens > MAX_ROWS_WITHOUT_BLAS && results > 1;
        // An expert gets only its own, and the head only those that have an output, whatever is reserved.
        let meets_every_token = !weight.is_expert() && !weight.layers.is_empty();
        match weight.kind {
            _ if self.backend == Backend::Vulkan => (product([F16, rows, columns]), false),
            // cuBLAS has its input and output converted to the weight's type (`ggml_cuda_mul_mat_cublas`).
            TensorType::F32 => (0, needs_blas),
            TensorType::BF16 => (product([F16, rows, columns]), needs_blas),
            TensorType::F16 => (product([F16, rows, columns + results]), needs_blas),
            kind if tokens > MAX_ROWS_WITHOUT_CONVERSION && meets_every_token && self.dequantizes.includes(kind) => {
                (product([F16, columns, results]) + product([F16, rows, columns + results]), true)
            }
            // The input as q8_1 (`ggml_cuda_mul_mat_q`).
            _ => (product([rows, columns.next_multiple_of(512), 9]) / 8, false),
        }
    }
}
