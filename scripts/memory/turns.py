#!/usr/bin/env python3
"""Have on-demand servers take turns under load, and fail if the first card ever holds more than the largest budget.

Usage: turns.py FIT.json PORT

The file is the output of `fleet fit --format json`, and the port is the gateway's. No server may be loaded yet.
"""

import json
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TURNS = 3
SAMPLE = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=50"]


def ask(port: str, model: str) -> float:
    """The seconds that a request took. Its prompt fills a ubatch."""
    body = json.dumps({"model": model, "prompt": [1] * 1100, "n_predict": 4, "cache_prompt": False}).encode()
    began = time.monotonic()
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/completion", body, timeout=300) as reply:
        assert json.load(reply)["model"] == model
    return round(time.monotonic() - began, 1)


def main(fit: str, port: str) -> None:
    servers = json.loads(Path(fit).read_text())["instances"]
    budgets = {server["name"]: server["devices"][0]["budget_mib"] for server in servers}
    with subprocess.Popen(SAMPLE, stdout=subprocess.PIPE, text=True) as sampler, ThreadPoolExecutor() as pool:
        assert sampler.stdout
        before = int(sampler.stdout.readline())
        try:
            for _ in range(TURNS):
                seconds = pool.map(lambda model: ask(port, model), budgets)
                print("Seconds, for all at once:", dict(zip(budgets, seconds, strict=True)))
        finally:
            sampler.terminate()
        used = [int(line) - before for line in sampler.stdout]
    print(f"The driver's highest figure, of {len(used)}: {max(used)} MiB. The budgets: {budgets}")
    if max(used) > max(budgets.values()):
        sys.exit("the card held more than the largest budget")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
