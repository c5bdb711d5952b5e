#!/usr/bin/env python3
"""Print each running server's estimate beside the driver's figure, and fail if one holds more than its budget.

Usage: compare.py FIT.json STATUS.json

The files are the output of `fleet fit --format json` and `fleet status --format json`.
"""

import json
import sys
from pathlib import Path
from typing import Any


def by_card(path: str) -> dict[tuple[str, int], dict[str, Any]]:
    servers = json.loads(Path(path).read_text())["instances"]
    return {(server["name"], device["gpu"]): device for server in servers for device in server["devices"]}


def main(fit: str, status: str) -> None:
    running = by_card(status)
    faults = []
    print(f"{'MiB':12} {'GPU':>3} {'estimate':>9} {'budget':>9} {'measured':>9}")
    for (name, gpu), device in by_card(fit).items():
        measured = running.get((name, gpu), {}).get("measured_mib")
        print(f"{name:12} {gpu:3} {device['peak_mib']:9.0f} {device['budget_mib']:9.0f} {measured or '-':>9}")
        if measured is None:
            print(f"The driver does not tell {name} from other processes, so it is not checked.", file=sys.stderr)
        elif measured > device["budget_mib"]:
            faults.append(f"{name} holds more of card {gpu} than its budget")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
