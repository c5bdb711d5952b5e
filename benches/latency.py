"""Prints the median microseconds of a small request to each port. They take turns, to meet the same noise.

Usage: latency.py KEY PORT...
"""

import json
import re
import socket
import statistics
import sys
import time
from contextlib import suppress

KEY, *PORTS = sys.argv[1:]
BODY = '{"model": "chat", "content": "Hello"}'
HEAD = (
    f"Host: 127.0.0.1\r\nAuthorization: Bearer {KEY}\r\nContent-Type: application/json\r\nContent-Length: {len(BODY)}"
)
REQUEST = f"POST /tokenize HTTP/1.1\r\n{HEAD}\r\n\r\n{BODY}".encode()
ROUNDS = 60
REQUESTS_A_ROUND = 50


def ask(connection: socket.socket) -> float:
    started = time.perf_counter()
    connection.sendall(REQUEST)
    reply = b""
    while not reply.endswith(b"\r\n0\r\n\r\n" if b"chunked" in reply else b"]}"):
        if not (more := connection.recv(4096)):
            raise ConnectionError
        reply += more
    ended = time.perf_counter()
    assert re.match(rb'HTTP/1.1 200 .*"tokens"', reply, re.S), reply
    return (ended - started) * 1e6


times: dict[str, list[float]] = {port: [] for port in PORTS}
for _ in range(ROUNDS):
    for port in PORTS:
        # A server may close a connection between two requests, which ends its round.
        with socket.create_connection(("127.0.0.1", int(port)), timeout=20) as connection, suppress(ConnectionError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for _ in range(REQUESTS_A_ROUND):
                times[port].append(ask(connection))
print(json.dumps([statistics.median(times[port]) for port in PORTS]))
