"""A Hub for tests: the routes that its API documents for models, and a second address that stands for its CDN.

    hub.py FOLDER ADDRESS [CERTIFICATE_AND_KEY]

FOLDER holds api/OWNER/REPO/REVISION.json, files/OWNER/REPO/COMMIT/PATH, and faults.json, read afresh each time.
It also lists GitHub's releases, from releases/TAG.json, two files to a page. Each request is added to
requests.jsonl. The Hub's address is printed, and it ends when stdin closes.
"""

import json
import re
import select
import socket
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

FOLDER, ADDRESS, PEM = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
TOKEN = "hf_onlyForTests"
PIECE = 1 << 16


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        try:
            super().handle()
        except OSError:
            pass  # A client hangs up once it has read enough.

    def log_message(self, *_):
        pass

    def record(self):
        entry = {
            "method": self.command,
            "cdn": self.server is cdn,
            "path": self.path,
            "range": self.headers["Range"],
            "token": self.headers["Authorization"],
        }
        with (FOLDER / "requests.jsonl").open("a") as log:
            log.write(json.dumps(entry) + "\n")

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self):
        """It is also a proxy, to its own two addresses."""
        self.record()
        own = [server.server_address for server in (hub, cdn) if self.path.endswith(f":{server.server_port}")]
        with socket.create_connection(own[0]) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(PIECE):
                other[ready].sendall(data)
        self.close_connection = True

    def do_GET(self):
        self.record()
        faults = json.loads((FOLDER / "faults.json").read_text())
        path = urlsplit(self.path).path
        is_known = self.headers["Authorization"] == f"Bearer {TOKEN}"
        if faults.get("busy"):
            (FOLDER / "faults.json").write_text(json.dumps({**faults, "busy": faults["busy"] - 1}))
            self.answer(429, {"Retry-After": faults.get("retry_after", 0)})
        elif self.server is cdn:
            self.send_file(FOLDER / "files" / unquote(path).lstrip("/"), faults)
        elif faults.get("expired") and self.headers["Authorization"]:
            self.answer(401, {"X-Error-Message": "The token is expired"})
        elif route := re.fullmatch(r"/repos/ggml-org/llama.cpp/releases/(?:tags/)?([^/]+)(/assets)?", path):
            self.send_release(route[1], route[2], faults.get("limited") and not is_known)
        elif route := re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/revision/([^/]+))?", path):
            listing = FOLDER / "api" / route[1] / f"{route[2] or 'main'}.json"
            if not listing.parent.exists() or (faults.get("private") and not is_known):
                self.answer(404, {"X-Error-Code": "RepoNotFound"}) if is_known else self.answer(401)
            elif not listing.exists():
                self.answer(404, {"X-Error-Code": "RevisionNotFound"})
            else:
                self.answer(200, {"Content-Type": "application/json"}, listing.read_bytes())
        elif route := re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path):
            if (faults.get("gated") or faults.get("private")) and not is_known:
                self.answer(403 if self.headers["Authorization"] else 401, {"X-Error-Code": "GatedRepo"})
            else:
                self.answer(302, {"Location": f"{url(cdn)}/{route[1]}/{route[2]}/{route[3]}?Signature=secret"})
        else:
            self.answer(200, {"Content-Type": "text/html"}, b"<html>A page</html>")

    def send_release(self, name, wants_assets, is_limited):
        listing = FOLDER / "releases" / f"{name}.json"
        if is_limited:
            return self.answer(403, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3000})
        if not listing.exists():
            return self.answer(404)
        tag, assets = json.loads(listing.read_text())
        address = f"{url(hub)}/repos/ggml-org/llama.cpp/releases/{tag}/assets"
        if not wants_assets:
            return self.answer(200, body=json.dumps({"tag_name": tag, "assets_url": address}).encode())
        page = int(parse_qs(urlsplit(self.path).query).get("page", [1])[0])
        more = {"Link": f'<{address}?page={page + 1}>; rel="next"'} if 2 * page < len(assets) else {}
        self.answer(200, more, json.dumps(assets[2 * page - 2 : 2 * page]).encode())

    def send_file(self, path, faults):
        if not path.is_file():
            return self.answer(404)
        size = path.stat().st_size
        # As the Hub does for a very large file.
        if size > 1 << 20 and (self.headers["Range"] or "-").endswith("-"):
            return self.answer(400)
        start, end, headers = 0, size, {}
        if asked := not faults.get("ignores_ranges") and re.fullmatch(
            r"bytes=(\d+)-(\d*)", self.headers["Range"] or ""
        ):
            start, end = int(asked[1]), min(int(asked[2] or size) + 1, size)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        self.answer(206 if asked else 200, {**headers, "Content-Length": end - start})
        last = min(end, start + faults.get("cuts_after", size), faults.get("stalls_at", size))
        with path.open("rb") as file:
            file.seek(start)
            while file.tell() < last:
                piece = file.read(min(PIECE, last - file.tell()))
                self.wfile.write(bytes(len(piece)) if faults.get("corrupts") else piece)
        while last < end and "stalls_at" in json.loads((FOLDER / "faults.json").read_text()):
            time.sleep(0.05)
        self.close_connection = last < end


def listen():
    server = ThreadingHTTPServer((ADDRESS, 0), Handler)
    if PEM:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(PEM[0])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def url(server):
    return f"{'https' if PEM else 'http'}://{ADDRESS}:{server.server_port}"


hub, cdn = listen(), listen()
print(url(hub), url(cdn), flush=True)
sys.stdin.read()
