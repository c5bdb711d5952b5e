"""Prints the median microseconds of a small request to each port. They take turns, to meet the same noise.

Usage: latency.py KEY PORT...
"""

import json
import re
import socket
import statistics
import sys
import time

KEY, *PORTS = sys.argv[1:]
BODY = '{"model": "chat", "content": "Hello"}'
HEAD = (
    f"Host: 127.0.0.1\r\nAuthorization: Bearer {KEY}\r\nContent-Type: application/json\r\nContent-Length: {len(BODY)}"
)
REQUEST = f"POST /tokenize HTTP/1.1\r\n{HEAD}\r\n\r\n{BODY}".encode()
ROUNDS = 60
# llama-server closes a connection after 100.
REQUESTS_A_CONNECTION = 50


def ask(connection: socket.socket) -> float:
    started = time.perf_counter()
    connection.sendall(REQUEST)
    reply = b""
    while not reply.endswith((b"]}", b"\r\n0\r\n\r\n")) or (b"chunked" in reply and reply.endswith(b"]}")):
        reply += connection.recv(4096) or sys.exit(f"the connection was closed after {reply!r}")
    ended = time.perf_counter()
    assert re.match(rb'HTTP/1.1 200 .*"tokens"', reply, re.S), reply
    return (ended - started) * 1e6


times: dict[str, list[float]] = {port: [] for port in PORTS}
for _ in range(ROUNDS):
    for port in PORTS:
        with socket.create_connection(("127.0.0.1", int(port)), timeout=20) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            times[port] += [ask(connection) for _ in range(REQUESTS_A_CONNECTION)]
print(json.dumps([statistics.median(times[port]) for port in PORTS]))
