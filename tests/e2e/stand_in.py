#!/usr/bin/python3
"""A llama-server for the faults that the real one cannot be made to show.

It takes its faults from the words in the file /srv/fault-ALIAS, which it reads afresh each time.
A system unit would not see them in /tmp, since it has its own.
"""

import hashlib
import json
import os
import resource
import signal
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

if "--help" in sys.argv or "--version" in sys.argv or "--list-devices" in sys.argv:
    print((Path(__file__).parent / "help.txt").read_text())
    sys.exit()

# Vulkan's devices, by the loader's numbers.
if (vulkan := Path("/tmp/vulkan")).exists() and os.environ.get("GGML_VK_VISIBLE_DEVICES", "").isdigit():
    number, fault = int(os.environ["GGML_VK_VISIBLE_DEVICES"]), Path("/srv/fault-chat")
    number += "--alias" in sys.argv and fault.exists() and "wrong-card" in fault.read_text()
    for address in vulkan.read_text().split()[number : number + 1]:
        print(f"load: using device Vulkan0 (A card) ({address}) - 9 MiB free", flush=True)

if "--alias" not in sys.argv:
    sys.exit("key not found in model")
STARTED = time.monotonic()


def option(name, default=None):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default


def has(fault):
    path = Path(f"/srv/fault-{option('--alias')}")
    return path.exists() and fault in path.read_text().split()


def slots():
    while has("stuck-slots"):
        time.sleep(0.1)
    tokens = int(time.monotonic() - STARTED) if has("slow") else 0
    busy = has("slow") or has("busy")
    if has("foreign-slots"):
        return [{"id": 0}]
    return [{"id": 0, "id_task": 1, "is_processing": busy, "speculative": False, "next_token": [{"n_decoded": tokens}]}]


def props():
    context = int(option("--ctx-size")) // (2 if has("short-context") else 1)
    return {"total_slots": int(option("--parallel")), "default_generation_settings": {"n_ctx": context}}


def completion():
    ubatch = int(option("--ubatch-size"))
    while has("slow-answer") or has(f"stall-with-ubatch-{ubatch}"):
        time.sleep(0.05)
    if has(f"crash-with-{option('--threads')}-threads"):
        os.abort()
    timings = {"prompt_n": 1, "prompt_per_second": ubatch, "predicted_per_second": 50}
    return {"content": " Paris", "tokens": [1, 2, 3, 4], "timings": timings}


ROUTES = {
    "/health": lambda: {"status": "ok"},
    "/slots": slots,
    "/props": props,
    "/v1/models": lambda: {"data": [{"id": "another" if has("wrong-alias") else option("--alias")}]},
    "/completion": completion,
    "/tokenize": lambda: {"tokens": [1]},
}


def echo(handler, request):
    """What it was sent, and who it is."""
    seen = {"method": handler.command, "path": handler.path, "headers": dict(handler.headers), "pid": os.getpid()}
    body = json.dumps(seen | {"sha256": hashlib.sha256(request).hexdigest(), "host": socket.gethostname()}).encode()
    handler.wfile.write(b"HTTP/1.0 200 OK\r\nX-From: stand-in\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def flood(handler, _):
    handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
    while True:
        handler.wfile.write(b"x" * 65536)


def realtime(handler, _):
    """Takes the connection over, as a WebSocket does, and sends back each line in capitals."""
    handler.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
    for line in handler.rfile:
        handler.wfile.write(line.upper())


def ticks(handler, request):
    """A stream with an event each second, for as many as the request says."""
    handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
    for _ in range(json.loads(request)["seconds"]):
        handler.wfile.write(b'data: {"content": "%s"}\n\n' % (b"x" * 200))
        time.sleep(1)
    handler.wfile.write(b"data: [DONE]\n\n")


RAW_ROUTES = {"echo": echo, "ticks": ticks, "flood": flood, "realtime": realtime, "crash": lambda *_: os.abort()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        keys = Path(option("--api-key-file")).read_text().split() if option("--api-key-file") else []
        is_admitted = (
            not keys or has("no-keys") or self.headers.get("Authorization", "").removeprefix("Bearer ") in keys
        )
        if self.path != "/health" and not is_admitted:
            return self.send_error(401)
        if route := RAW_ROUTES.get(self.path.split("?")[0].split("/")[-1]):
            return route(self, request)
        if has("crash-with-full-ubatch") and len(json.loads(request or "{}").get("prompt", "").split()) >= int(
            option("--ubatch-size")
        ):
            print("CUDA error: out of memory", flush=True)
            os.abort()
        if has("loading") or has("reading"):
            status = 503
        elif (has("500") and self.path != "/health") or (has("failed-completions") and self.command == "POST"):
            status = 500
        else:
            status = 200 if self.path in ROUTES else 404
        body = json.dumps(ROUTES[self.path]() if status == 200 else {"error": {"message": "scripted"}}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def work():
    with open("/dev/zero", "rb", buffering=0) as zeros:
        while True:
            if has("reading"):
                zeros.read(1 << 20)
            until = time.monotonic() + (0.1 if has("burning") else 0)
            while time.monotonic() < until:
                pass
            time.sleep(0.02 if has("burning") else 0.1)


if has("out-of-memory"):
    sys.exit("alloc: allocating 900.00 MiB on device 0: cudaMalloc failed: out of memory")
if has("no-card"):
    sys.exit('error while handling argument "--device": invalid device: CUDA0')
if has("deaf"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
Path(f"/tmp/environment-{option('--alias')}").write_text(json.dumps(dict(os.environ)))
threading.Thread(target=work, daemon=True).start()
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
ThreadingHTTPServer.request_queue_size = 1024
ThreadingHTTPServer((option("--host"), int(option("--port"))), Handler).serve_forever()
