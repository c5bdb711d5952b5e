#!/usr/bin/python3
"""Takes notifications on port 7900, and adds each path and body to /var/tmp/told. It hangs while /tmp/deaf exists."""

import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if Path("/tmp/deaf").exists():
            return time.sleep(600)
        with open("/var/tmp/told", "ab") as told:
            told.write(self.path.encode() + b" " + body + b"\n")
        self.send_response(204)
        self.end_headers()


ThreadingHTTPServer(("127.0.0.1", 7900), Handler).serve_forever()
