#!/usr/bin/python3
"""Clients that never stop sending.

Half of them stream on a connection that they keep, and half send `Connection: close`.
They ask for the model `chat`, with the key `clients-key`.

Usage: clients.py RECORD COUNT TOKENS PAUSE PORT...

Each adds a line to RECORD.PORT for a request: `answered`, `refused`, the status, `cut` after a reply had begun, or
`dropped` before that.
"""

import http.client
import json
import select
import sys
import threading
import time

RECORD, COUNT, TOKENS, PAUSE, *PORTS = sys.argv[1:]


def ask(connection, streams):
    body = {"model": "chat", "prompt": "Once", "n_predict": int(TOKENS), "ignore_eos": True, "stream": streams}
    headers = {"Authorization": "Bearer clients-key"} | ({} if streams else {"Connection": "close"})
    # Like any client's pool, this gives up a connection that the server has closed since the last reply.
    if connection.sock and select.select([connection.sock], [], [], 0)[0]:
        connection.close()
    connection.request("POST", "/completion", json.dumps(body | {"temperature": 0}), headers)
    response = connection.getresponse()
    try:
        text = response.read()
    except (OSError, http.client.HTTPException):
        connection.close()
        return "cut"
    if not streams:
        # The side that closes first keeps the port in TIME_WAIT, and that should be the server.
        time.sleep(0.02)
        connection.close()
    if response.status != 200:
        return response.status
    return "answered" if b'"timings"' in text else "cut"


def keep_asking(port, streams):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while True:
        try:
            outcome = ask(connection, streams)
        except (OSError, http.client.HTTPException) as error:
            outcome = "refused" if isinstance(error, ConnectionRefusedError) else "dropped"
            connection.close()
        with open(f"{RECORD}.{port}", "a") as record:
            record.write(f"{outcome}\n")
        time.sleep(float(PAUSE))


for each_port in PORTS:
    for number in range(int(COUNT)):
        threading.Thread(target=keep_asking, args=(int(each_port), number % 2 == 0)).start()
        # A stream gets the slot first, so that every run begins alike.
        time.sleep(0.2 if number == 0 else 0)
