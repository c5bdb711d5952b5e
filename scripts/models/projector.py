"""Write a tiny image projector for SmolLM2-135M, of Gemma 3's kind, with random weights.

Usage: projector.py OUT.gguf

llama-server does all of its real work with it, and makes 64 meaningless tokens of an image.
"""

import sys

import gguf
import numpy as np

WIDTH, MODEL_WIDTH, IMAGE, PATCH = 32, 576, 448, 14

SHAPES: dict[str, tuple[int, ...]] = {
    "v.patch_embd.weight": (WIDTH, 3, PATCH, PATCH),
    "v.patch_embd.bias": (WIDTH,),
    "v.position_embd.weight": ((IMAGE // PATCH) ** 2, WIDTH),
    **{f"v.blk.0.attn_{part}.weight": (WIDTH, WIDTH) for part in ("q", "k", "v", "out")},
    "v.blk.0.ffn_up.weight": (2 * WIDTH, WIDTH),
    "v.blk.0.ffn_down.weight": (WIDTH, 2 * WIDTH),
    **{f"v.{norm}.{kind}": (WIDTH,) for norm in ("blk.0.ln1", "blk.0.ln2", "post_ln") for kind in ("weight", "bias")},
    "mm.soft_emb_norm.weight": (WIDTH,),
    "mm.input_projection.weight": (WIDTH, MODEL_WIDTH),
}


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    writer = gguf.GGUFWriter(sys.argv[1], "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("gemma3")
    writer.add_vision_projection_dim(MODEL_WIDTH)
    writer.add_vision_image_size(IMAGE)
    writer.add_vision_patch_size(PATCH)
    writer.add_vision_embedding_length(WIDTH)
    writer.add_vision_feed_forward_length(2 * WIDTH)
    writer.add_vision_block_count(1)
    writer.add_vision_head_count(1)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
    random = np.random.default_rng(0)
    for name, shape in SHAPES.items():
        writer.add_tensor(name, random.normal(0, 0.1, shape).astype("<f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
