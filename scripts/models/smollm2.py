"""Download SmolLM2-135M-Instruct and convert it to a GGUF, without torch.

Usage: smollm2.py OUT.gguf F16|Q8_0

It handles this one model. Use llama.cpp's own converter for others.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"

Json = dict[str, Any]


def download_json(name: str) -> Json:
    document: Json = json.loads(Path(hf_hub_download(REPOSITORY, name)).read_text(encoding="utf-8"))
    return document


def add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_name("SmolLM2 135M Instruct")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def add_tokenizer(writer: gguf.GGUFWriter, config: Json) -> None:
    tokenizer = download_json("tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(ids))])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(download_json("tokenizer_config.json")["chat_template"])


def add_weights(writer: gguf.GGUFWriter, config: Json, kind: gguf.GGMLQuantizationType) -> None:
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{kind.name}"])
    raw = np.memmap(hf_hub_download(REPOSITORY, "model.safetensors"), mode="r")
    data_start = 8 + int.from_bytes(bytes(raw[:8]), "little")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in json.loads(bytes(raw[8:data_start])).items():
        if name == "__metadata__":
            continue
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None or tensor["dtype"] != "BF16":
            sys.exit(f"{REPOSITORY} has changed: cannot convert {name}")
        start, end = (data_start + offset for offset in tensor["data_offsets"])
        values = (raw[start:end].view("<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
        if heads := rotated_heads.get(name.split(".")[-2]):
            # ggml rotates neighbouring values, where the original rotates the two halves of a head.
            values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        stored = kind if values.ndim > 1 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(gguf_name, gguf.quantize(values, stored), raw_dtype=stored)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    config = download_json("config.json")
    writer = gguf.GGUFWriter(sys.argv[1], "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config)
    add_weights(writer, config, gguf.GGMLQuantizationType[sys.argv[2]])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
