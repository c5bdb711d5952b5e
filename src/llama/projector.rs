//! What a projector's header does not say about it, by its `projector_type`. See `tools/mtmd/mtmd-model.cpp`.

const GEMMA4_TOKENS: u64 = 1120;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ImageSize {
    /// An image, or each tile of it, is scaled to `image_size`.
    Fixed,
    /// An image keeps its own size, with `merge` patches along each side of a token.
    Own { merge: u64, most_tokens: u64 },
}

impl ImageSize {
    pub fn of(projector_type: &str) -> Option<Self> {
        let own = |merge, most_tokens| Some(Self::Own { merge, most_tokens });
        match projector_type {
            "qwen2vl_merger" | "qwen2.5vl_merger" | "qwen2.5o" | "qwen3vl_merger" | "glm4v" | "kimik25" => own(2, 4096),
            "kimivl" => own(2, 1024),
            "pixtral" => own(1, 1024),
            "gemma4v" => own(3, GEMMA4_TOKENS),
            "lfm2" => own(2, 256),
            "gemma3" | "mlp" | "ldp" | "ldpv2" | "idefics3" | "internvl" | "llama4" | "janus_pro" | "cogvlm" => {
                Some(Self::Fixed)
            }
            _ => None,
        }
    }
}

/// The most tokens of an image, if a model of this width attends to all of one at once (`mtmd_decode_use_non_causal`).
/// `asked` is `image_max_tokens`.
pub fn whole_image_tokens(projector_type: &str, model_width: Option<u64>, asked: Option<u64>) -> Option<u64> {
    match projector_type {
        "gemma3" => Some(256),
        "gemma4v" if matches!(model_width, Some(1536 | 2560)) => None,
        "gemma4v" | "gemma4uv" => asked.or(Some(GEMMA4_TOKENS)),
        "sensenova_u1" | "deepseek4v" => asked,
        _ => None,
    }
}

/// Whether `vision.projection_dim` is the model's width. Some converters write the encoder's own there.
pub fn states_model_width(projector_type: &str) -> bool {
    projector_type == "gemma3"
}
