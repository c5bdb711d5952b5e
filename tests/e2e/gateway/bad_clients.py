"""Clients that misbehave, all at once, against a gateway on loopback. Prints what became of each kind.

Usage: bad_clients.py PORT KEY
"""

import resource
import socket
import sys
import threading
import time

PORT, KEY = int(sys.argv[1]), sys.argv[2]
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def begin(path, headers, body=b""):
    connection = socket.create_connection(("127.0.0.1", PORT), timeout=100)
    connection.sendall(f"POST {path} HTTP/1.1\r\nHost: x\r\nX-Api-Key: {KEY}\r\n{headers}\r\n\r\n".encode() + body)
    return connection


def status(connection):
    try:
        return connection.recv(12)[9:].decode() or "closed"
    except ConnectionResetError:
        return "closed"


def idle():
    connections = [socket.create_connection(("127.0.0.1", PORT), timeout=100) for _ in range(1000)]
    return {status(connection) for connection in connections}.pop()


def trickling_head():
    connection = socket.create_connection(("127.0.0.1", PORT), timeout=100)
    try:
        for byte in b"POST /completion HTTP/1.1\r\n" + b"X: y\r\n" * 99:
            connection.send(bytes([byte]))
            time.sleep(0.5)
    except OSError:
        return "closed"


def trickling_body():
    connection = begin("/completion", "Content-Length: 9999")
    connection.settimeout(0.5)
    while True:
        try:
            return status(connection)
        except TimeoutError:
            connection.send(b" ")


def too_large():
    return status(begin("/completion", f"Content-Length: {129 << 20}"))


def too_large_in_chunks():
    connection = begin("/completion", "Transfer-Encoding: chunked")
    try:
        for _ in range(200):
            connection.sendall(b"100000\r\n" + b" " * (1 << 20) + b"\r\n")
    except OSError:
        return "stopped"


def not_http():
    connection = socket.create_connection(("127.0.0.1", PORT), timeout=100)
    connection.sendall(b"\x16\x03\x01\x00\xff nonsense\r\n\r\n")
    return status(connection)


def never_reading():
    connection = begin("/upstream/echo/flood", "Content-Length: 0")
    while connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == 1:
        # Only sending shows that the other end has given up.
        time.sleep(1)
        try:
            connection.send(b"\r\n")
        except OSError:
            break
    return "closed"


def report(kind):
    sys.stdout.write(f"{kind.__name__}: {kind()}\n")


for each in (idle, trickling_head, trickling_body, too_large, too_large_in_chunks, not_http, never_reading):
    threading.Thread(target=report, args=(each,)).start()
