#!/usr/bin/env python3
"""Run a real llama-server over a list of cases and record the memory it takes.

A case is one line of JSON, {"id", "model", "args", "gpus"?, "prompt_tokens"?, "image_side"?}, so a
file of earlier runs is also a list of cases. "model" names a spec, and so does any "@name" among
the arguments. Each server is loaded, sent a prompt on every slot at once and then any image, and
stopped. tests/data/runs/README.md describes the records. Needs an NVIDIA card and nvidia-ml-py.
"""

from __future__ import annotations

import argparse
import base64
import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).resolve().parent.parent
SPECS = SCRIPTS.parent / "tests" / "data" / "specs"
CASE_FIELDS = ("id", "model", "args", "gpus", "prompt_tokens", "image_side")

Record = dict[str, Any]

MIB = 1 << 20
LOAD_SECONDS = 120
BUFFER_LINE = re.compile(r"(\w+): +(\w+)(?:\(\))? +([\w ]+?) (?:buffer|cache) size = +([\d.]+) MiB")
KINDS = {"model": "weights", "KV": "kv", "RS": "state"}
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class GpuMeter:
    """Polls NVML for each process's current and highest use of the first card."""

    def __init__(self) -> None:
        import pynvml  # type: ignore[import-not-found]

        pynvml.nvmlInit()
        self.now: dict[int, int] = {}
        self.peak: dict[int, int] = {}
        threading.Thread(target=self._poll, args=(pynvml,), daemon=True).start()

    def _poll(self, nvml: Any) -> None:
        card = nvml.nvmlDeviceGetHandleByIndex(0)
        while True:
            for process in nvml.nvmlDeviceGetComputeRunningProcesses(card):
                used = (process.usedGpuMemory or 0) // MIB
                self.now[process.pid] = used
                self.peak[process.pid] = max(used, self.peak.get(process.pid, 0))
            time.sleep(0.05)


class Skeletons:
    """Writes each spec's skeleton on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.written: dict[str, str] = {}
        self.lock = threading.Lock()

    def path(self, name: str) -> str:
        with self.lock:
            if name not in self.written:
                paths = [
                    SCRIPTS / "models" / "skeleton.py",
                    SPECS / f"{name}.json",
                    self.folder / f"{Path(name).name}.gguf",
                ]
                self.written[name] = subprocess.check_output([sys.executable, *paths], text=True).strip()
            return self.written[name]


def request(port: int, route: str, body: Record | None = None, timeout: float = 120) -> Any:
    data = None if body is None else json.dumps(body).encode()
    message = urllib.request.Request(f"http://127.0.0.1:{port}{route}", data, {"Content-Type": "application/json"})
    return json.load(LOOPBACK.open(message, timeout=timeout))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until_loaded(server: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + LOAD_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            request(port, "/health", timeout=2)
            return
        except OSError:
            time.sleep(0.2)
    raise OSError(f"did not load (exit code {server.poll()})")


def black_png(side: int) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    rows = zlib.compress(bytes(side * (side + 1)))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def serve(port: int, case: Record) -> None:
    length = case.get("prompt_tokens", 1100)

    def ask(slot: int) -> None:
        tokens = [1000 + (slot * 7919 + index * 31) % 20000 for index in range(length)]
        if "--embeddings" in case["args"]:
            request(port, "/embedding", {"content": tokens})
        else:
            request(port, "/completion", {"prompt": tokens, "n_predict": 12, "ignore_eos": True})

    slots = request(port, "/props")["total_slots"]
    with ThreadPoolExecutor(slots) as pool:
        list(pool.map(ask, range(slots)))
    if "image_side" in case:
        url = "data:image/png;base64," + base64.b64encode(black_png(case["image_side"])).decode()
        message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
        request(port, "/v1/chat/completions", {"messages": [message], "max_tokens": 4})


def host_memory(pid: int) -> dict[str, int]:
    status = Path(f"/proc/{pid}/status").read_text()
    return {key.lower(): int(kib) // 1024 for key, kib in re.findall(r"Rss(Anon|File|Shmem):\s+(\d+)", status)}


def buffers(log: str) -> dict[str, dict[str, float]]:
    """Sum a log's buffer lines into MiB by device and kind. A projector's weights are not logged."""
    sizes: dict[str, dict[str, float]] = {}

    def add(device: str, kind: str, mib: float) -> None:
        kinds = sizes.setdefault("host" if device.startswith("CPU") or "Host" in device else device, {})
        kinds[kind] = round(kinds.get(kind, 0) + mib, 2)

    # A context may reserve its compute buffers again, and does not say which one it is.
    # Its host buffer barely changes, which is enough to tell the target from a draft.
    contexts: list[dict[str, float]] = []
    reserved: dict[str, float] = {}
    is_new = False
    for line in log.splitlines():
        is_new = is_new or "constructing llama_context" in line
        if not (match := BUFFER_LINE.search(line)):
            continue
        function, device, kind, mib = *match.groups()[:3], float(match[4])
        if kind != "compute" or function != "sched_reserve":
            add(device, KINDS.get(kind, "compute" if kind == "compute" else "other"), mib)
        elif device.startswith("CPU") or "Host" in device:
            if not is_new:
                contexts.remove(min(contexts, key=lambda earlier: abs(earlier["CPU"] - mib)))
            contexts.append(reserved | {"CPU": mib})
            reserved, is_new = {}, False
        else:
            reserved[device] = mib
    for context in contexts:
        for device, mib in context.items():
            add(device, "compute", mib)
    return sizes


def measure(binary: str, case: Record, skeletons: Skeletons, meter: GpuMeter, logs: Path) -> Record:
    port = free_port()
    args = [skeletons.path(arg[1:]) if arg.startswith("@") else arg for arg in case["args"]]
    command = [binary, "-m", skeletons.path(case["model"]), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--fit", "off", "-lv", "4", "-t", "4", *args]
    # One card can stand in for several: llama.cpp then places buffers as it would on real ones.
    environment = os.environ | {"GGML_CUDA_DEVICES": str(case.get("gpus", 1))}
    log = logs / f"{case['id']}.log"
    result = {field: case[field] for field in CASE_FIELDS if field in case}
    with log.open("wb") as sink:
        server = subprocess.Popen(command, stdout=sink, stderr=sink, env=environment)
    try:
        wait_until_loaded(server, port)
        time.sleep(0.2)
        result["gpu_loaded_mib"] = meter.now.get(server.pid)
        serve(port, case)
        time.sleep(0.2)
        result["gpu_peak_mib"] = meter.peak.get(server.pid)
        result["host_rss_mib"] = host_memory(server.pid)
    except OSError as error:
        result["error"] = str(error)
    finally:
        server.terminate()
        try:
            server.wait(10)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()
    result["buffers_mib"] = buffers(log.read_text(errors="replace"))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", help="a CUDA build of llama-server")
    parser.add_argument("cases", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--card", required=True, help="the card's name, as `fleet fit --card` takes it")
    parser.add_argument("--build", required=True, help="the build's name in tests/data/builds")
    parser.add_argument("--jobs", type=int, default=1, help="servers at once; they must fit together")
    parser.add_argument("--seconds", type=float, default=480, help="start no case after this long")
    parser.add_argument("--logs", type=Path, default=Path(tempfile.gettempdir(), "server-logs"))
    args = parser.parse_args()
    args.logs.mkdir(parents=True, exist_ok=True)
    folder = tempfile.TemporaryDirectory(prefix="skeletons-")
    skeletons, meter, lock = Skeletons(Path(folder.name)), GpuMeter(), threading.Lock()
    deadline = time.monotonic() + args.seconds

    def run(case: Record) -> None:
        started = time.monotonic()
        if started > deadline:
            return
        result = measure(args.binary, case, skeletons, meter, args.logs)
        result |= {"llama_cpp": args.build, "card": args.card}
        with lock, args.out.open("a") as out:
            print(json.dumps(result), file=out)
            outcome = result.get("error") or f"{result['gpu_peak_mib']} MiB"
            print(f"{case['id']}: {outcome} ({time.monotonic() - started:.0f} s)", flush=True)

    with folder, ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(run, map(json.loads, args.cases.read_text().splitlines())))


if __name__ == "__main__":
    main()
