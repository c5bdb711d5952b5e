//! The environment variables that llama-server, or a library under it, may act on.

/// Each confines a process to some cards.
pub const CARD_CHOOSERS: [&str; 5] = [
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GGML_VK_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];

/// How their names start. `LLAMA_` is not here, as launch scripts use it for their own variables too.
const STARTS: &str = "LLAMA_ARG_ LLAMA_API_KEY LLAMA_CACHE LLAMA_LOG_ LLAMA_OFFLINE LLAMA_CHAT_TEMPLATE_KWARGS GGML_ MTMD_ \
                      CUDA_ CUBLAS_ NCCL_ HIP_ HSA_ ROCR_ ROCM_ ROCBLAS_ GPU_MAX_ GPU_DEVICE_ORDINAL AMD_ RADV_ MESA_ VK_ \
                      ONEAPI_ SYCL_ ZES_ OMP_ GOMP_ KMP_ MKL_ OPENBLAS_ MALLOC_ LD_ HF_";

pub fn is_for_server(name: &str) -> bool {
    STARTS.split_whitespace().any(|start| name.starts_with(start))
}
