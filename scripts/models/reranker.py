"""Download the cross-encoder ms-marco-MiniLM-L6-v2 and convert it to a GGUF, without torch.

Usage: reranker.py OUT.gguf [--blank-head]

With a blank classifier head, it is as a wrong conversion leaves a reranker: it gives every document one score.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

REPOSITORY = "cross-encoder/ms-marco-MiniLM-L6-v2"
HEAD = {"pooler.dense": "cls", "classifier": "cls.output"}


def download_text(name: str) -> str:
    return Path(hf_hub_download(REPOSITORY, name)).read_text(encoding="utf-8")


def add_tokenizer(writer: gguf.GGUFWriter) -> None:
    words = download_text("vocab.txt").rstrip("\n").split("\n")
    is_special = [word.startswith("[") and word.endswith("]") for word in words]
    # ggml marks the pieces that start a word, where the original marks those that go on with one.
    marked = [word[2:] if word.startswith("##") else "\u2581" + word for word in words]
    writer.add_tokenizer_model("bert")
    writer.add_token_list(
        [word if special else mark for word, mark, special in zip(words, marked, is_special, strict=True)]
    )
    writer.add_token_types([gguf.TokenType.CONTROL if special else gguf.TokenType.NORMAL for special in is_special])
    writer.add_token_type_count(2)
    writer.add_bos_token_id(words.index("[CLS]"))
    writer.add_eos_token_id(words.index("[SEP]"))
    writer.add_sep_token_id(words.index("[SEP]"))


def add_weights(writer: gguf.GGUFWriter, layers: int, has_head: bool) -> None:
    raw = np.memmap(hf_hub_download(REPOSITORY, "model.safetensors"), mode="r")
    data_start = 8 + int.from_bytes(bytes(raw[:8]), "little")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, layers)
    for name, tensor in json.loads(bytes(raw[8:data_start])).items():
        stem, _, kind = name.removeprefix("bert.").rpartition(".")
        if kind not in ("weight", "bias"):
            continue
        start, end = (data_start + offset for offset in tensor["data_offsets"])
        values = raw[start:end].view("<f4").reshape(tensor["shape"])
        writer.add_tensor(f"{HEAD.get(stem) or names.get_name(stem)}.{kind}", values * (has_head or stem not in HEAD))


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    config = json.loads(download_text("config.json"))
    writer = gguf.GGUFWriter(sys.argv[1], "bert")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    add_tokenizer(writer)
    add_weights(writer, config["num_hidden_layers"], "--blank-head" not in sys.argv)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
