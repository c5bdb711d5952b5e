"""The demo's client: it asks a model once, or from two threads until a file appears."""

import argparse
import json
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def ask(port: int, model: str, question: str) -> str:
    body = {"model": model, "messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 12}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/v1/chat/completions", json.dumps(body).encode()) as reply:
        return str(json.load(reply)["choices"][0]["message"]["content"])


def keep_asking(port: int, model: str, question: str, stop: Path) -> list[bool]:
    """Returns whether each request was answered."""
    outcomes: list[bool] = []
    while not stop.exists():
        try:
            outcomes.append(bool(ask(port, model, question)))
        except OSError:
            outcomes.append(False)
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("question")
    parser.add_argument("model")
    parser.add_argument("--until", type=Path)
    args = parser.parse_args()
    if args.until is None:
        print(ask(args.port, args.model, args.question))
        return 0
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_asking, args.port, args.model, args.question, args.until) for _ in range(2)]
    outcomes = [outcome for client in clients for outcome in client.result()]
    print(f"{len(outcomes)} requests were sent through the change, and {outcomes.count(False)} failed")
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
