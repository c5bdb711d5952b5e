#!/usr/bin/env python3
"""Print seeded random settings for some specs, as cases for measure.py."""

from __future__ import annotations

import argparse
import json
import random
from pathlib import Path
from typing import Any

SPECS = Path(__file__).resolve().parents[2] / "tests" / "data" / "specs"


def case(name: str, label: str, gpus: int, tensor_split: bool) -> dict[str, Any]:
    spec = json.loads((SPECS / f"{name}.json").read_text())
    architecture = spec["metadata"]["general.architecture"][1]
    metadata = {key.removeprefix(f"{architecture}."): value for key, (_, value) in spec["metadata"].items()}
    pick = random.Random(f"{label} {name}")
    layers, trained = metadata["block_count"], metadata["context_length"]
    ubatch = pick.choice([256, 512, 512, 1024, 2048])
    has_flash_attention = tensor_split or pick.random() > 0.15
    slots = pick.choice([1, 1, 2, 4])
    # Without flash attention the peak comes at full depth, so the prompt must fill the context.
    tokens = min(pick.choice([4096, 8192, 16384, 32768, 65536]) if has_flash_attention else 4096, trained)
    prompt = min(ubatch + 100 if has_flash_attention else tokens, tokens - 64)
    args: list[object] = ["-c", tokens * slots, "-np", slots, "-fa", "on" if has_flash_attention else "off"]
    if "pooling_type" in metadata:
        prompt = min(ubatch, tokens) - 8
        args += ["--embeddings", "-b", ubatch]
    elif has_flash_attention and pick.random() < 0.3:
        args += ["-ctk", "q8_0", "-ctv", "q8_0"]
    if slots > 1 and has_flash_attention and pick.random() < 0.3:
        args.append("--kv-unified")
    args += ["-ub", ubatch, "-ngl", pick.randint(layers * 3 // 4, layers) if pick.random() < 0.08 else "all"]
    if metadata.get("expert_count") and pick.random() < 0.25:
        args += ["--n-cpu-moe", pick.randint(1, max(layers // 2, 1))]
    if gpus > 1:
        args += ["-ts", ",".join(str(pick.choice([1, 1, 2])) for _ in range(gpus))]
        args += ["-sm", "tensor"] if tensor_split else []
    identity = f"{label}.{name.split('/')[-1]}"
    return {"id": identity, "model": name, "args": list(map(str, args)), "gpus": gpus, "prompt_tokens": prompt}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("label", help="starts each id, and is the seed")
    parser.add_argument("specs", nargs="+", type=Path)
    parser.add_argument("--gpus", type=int, default=1)
    parser.add_argument("--tensor-split", action="store_true")
    args = parser.parse_args()
    for path in args.specs:
        name = str(path.resolve().relative_to(SPECS).with_suffix(""))
        print(json.dumps(case(name, args.label, args.gpus, args.tensor_split)))


if __name__ == "__main__":
    main()
