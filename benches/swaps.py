"""The clients of the benchmark of taking turns. Each mode prints its figures as JSON.

Usage: swaps.py KEY swap GATEWAY_PORT ROUTER_PORT OWN_PORT COMMAND
       swaps.py KEY load|return PORT
"""

import http.client
import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

KEY, MODE, *ARGUMENTS = sys.argv[1:]
MODELS = ["chat", "other"]
SWAPS = 9
LOAD_SECONDS = 60


class Reply(NamedTuple):
    sent: float
    first_token: float
    ended: float
    last_event: dict[str, Any]


def ask(port: str, model: str, tokens: int, prompt: str = "Once") -> Reply:
    body = {"model": model, "prompt": prompt, "n_predict": tokens, "ignore_eos": True, "temperature": 0, "stream": True}
    connection, sent = http.client.HTTPConnection("127.0.0.1", int(port), timeout=600), time.monotonic()
    connection.request("POST", "/completion", json.dumps(body), {"Authorization": f"Bearer {KEY}"})
    events = [(time.monotonic(), line) for line in connection.getresponse() if line.startswith(b"data: ")]
    connection.close()
    if not events or b'"timings"' not in events[-1][1]:
        raise ConnectionError("no whole answer")
    return Reply(sent, events[0][0], events[-1][0], json.loads(events[-1][1][6:]))


def swap(gateway: str, router: str, own: str, command: str) -> dict[str, float]:
    times: dict[str, list[float]] = {"gateway": [], "router": [], "by_hand": []}
    server = None
    for turn in range(SWAPS + 1):
        for name, port in (("gateway", gateway), ("router", router)):
            reply = ask(port, MODELS[turn % 2], 1)
            times[name].append(reply.first_token - reply.sent)
        began = time.monotonic()
        if server:
            server.terminate()
            server.wait()
        server = subprocess.Popen(
            f"exec env {command}", shell=True, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        while len(times["by_hand"]) == turn:
            try:
                times["by_hand"].append(ask(own, "chat", 1).first_token - began)
            except OSError:
                time.sleep(0.01)
        # A model stays for as long as a swap takes, which is no part of the next one.
        time.sleep(2)
    if server:
        server.terminate()
    return {name: statistics.median(each[1:]) for name, each in times.items()} | {"slowest": max(times["gateway"])}


def load(port: str) -> dict[str, float]:
    began, replies, failures = time.monotonic(), [], []

    def keep_asking(model: str) -> None:
        while time.monotonic() < began + LOAD_SECONDS:
            try:
                replies.append(ask(port, model, 16))
            except (OSError, http.client.HTTPException):
                failures.append(model)
                time.sleep(0.1)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(keep_asking, MODELS * 3))
    # One slot serves at a time, so no two of these overlap.
    serving = [reply.ended - reply.first_token for reply in replies]
    return {
        "answered": len(replies),
        "failed": len(failures),
        "longest_wait": max(reply.first_token - reply.sent for reply in replies),
        "longest_request": max(serving),
        "serving": sum(serving) / (time.monotonic() - began),
    }


def come_back(port: str) -> dict[str, float]:
    opening = " ".join(f"Line {number} of the story." for number in range(100))
    ask(port, "chat", 4, opening)
    ask(port, "other", 1)
    reply = ask(port, "chat", 4, opening + " And then?")
    timings = reply.last_event["timings"]
    tokens = timings["cache_n"] + timings["prompt_n"]
    return {"tokens": tokens, "reused": timings["cache_n"] / tokens, "seconds": reply.first_token - reply.sent}


figures = swap(*ARGUMENTS) if MODE == "swap" else (load if MODE == "load" else come_back)(*ARGUMENTS)
print(json.dumps({name: round(figure, 3) for name, figure in figures.items()}))
