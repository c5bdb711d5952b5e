#!/usr/bin/env python3
"""Prints the licence of every crate and library of the page that is in the binary for a target, each text once."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

NOTICE_NAMES = ("licen", "copying", "notice")


def cargo(*args: str) -> str:
    return subprocess.run(["cargo", *args, "--locked"], check=True, capture_output=True, text=True).stdout


def linked(target: str) -> set[tuple[str, ...]]:
    tree = cargo("tree", "--edges", "normal,no-proc-macro", "--prefix", "none", "--target", target)
    return {tuple(line.split()[:2]) for line in tree.splitlines()}


def main(target: str) -> None:
    wanted = linked(target)
    users: defaultdict[str, list[str]] = defaultdict(list)
    for crate in json.loads(cargo("metadata", "--format-version", "1"))["packages"]:
        if crate["source"] is None or (crate["name"], f"v{crate['version']}") not in wanted:
            continue
        folder = Path(crate["manifest_path"]).parent
        files = [path for path in sorted(folder.iterdir()) if path.name.lower().startswith(NOTICE_NAMES)]
        texts = [path.read_text().strip() for path in files if path.is_file()]
        for text in texts or [f"Licensed under {crate['license']}."]:
            users[text].append(f"{crate['name']} {crate['version']}")
    for path in sorted(Path(__file__).parent.parent.glob("src/web/page/vendor/*.LICENSE")):
        users[path.read_text().strip()].append(path.stem)
    for text, crates in users.items():
        print(f"\n{'-' * 79}\n{', '.join(crates)}\n\n{text}")


if __name__ == "__main__":
    main(sys.argv[1])
