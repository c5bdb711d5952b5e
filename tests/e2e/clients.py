#!/usr/bin/python3
"""Clients that never stop sending. Half of them stream, and half send `Connection: close`.

Usage: clients.py RECORD COUNT TOKENS PAUSE PORT...

Each adds a line to RECORD for a request: its port, and `answered`, `cut`, `refused` or the status.
"""

import http.client
import json
import sys
import threading
import time

RECORD, COUNT, TOKENS, PAUSE, *PORTS = sys.argv[1:]


def ask(port, streams):
    body = {"prompt": "Once", "n_predict": int(TOKENS), "ignore_eos": True, "temperature": 0, "stream": streams}
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        connection.request("POST", "/completion", json.dumps(body), {} if streams else {"Connection": "close"})
        response = connection.getresponse()
        text = response.read()
        if response.status != 200:
            return response.status
        if not streams:
            # The side that closes first keeps the port in TIME_WAIT, and that should be the server.
            time.sleep(0.02)
        return "answered" if b'"timings"' in text else "cut"
    except ConnectionRefusedError:
        return "refused"
    except (OSError, http.client.HTTPException):
        return "cut"
    finally:
        connection.close()


def keep_asking(port, streams):
    while True:
        outcome = ask(port, streams)
        with open(RECORD, "a") as record:
            record.write(f"{port} {outcome}\n")
        time.sleep(float(PAUSE))


for each_port in PORTS:
    for number in range(int(COUNT)):
        threading.Thread(target=keep_asking, args=(int(each_port), number % 2 == 0)).start()
