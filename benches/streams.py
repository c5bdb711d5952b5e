"""Keeps so many streams open from the stand-in. Each ends within a minute, and another takes its place.

Usage: streams.py KEY PORT COUNT SECONDS
"""

import asyncio
import json
import resource
import sys
import time

KEY, PORT, COUNT, SECONDS = sys.argv[1:]
END = time.monotonic() + int(SECONDS)
SEEN = {"whole": 0, "failed": 0}


async def stream(seconds: int) -> bool:
    reader, writer = await asyncio.open_connection("127.0.0.1", int(PORT))
    body = json.dumps({"model": "chat", "stream": True, "seconds": seconds})
    head = f"Host: x\r\nX-Api-Key: {KEY}\r\nConnection: close\r\nContent-Length: {len(body)}"
    writer.write(f"POST /ticks HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
    reply = await reader.read()
    writer.close()
    return reply.count(b"data: ") == seconds + 1


async def keep_streaming(number: int) -> None:
    await asyncio.sleep(number / 100)
    while time.monotonic() < END:
        SEEN["whole" if await stream(20 + number % 40) else "failed"] += 1


async def main() -> None:
    await asyncio.gather(*(keep_streaming(number) for number in range(int(COUNT))))


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
asyncio.run(main())
print(json.dumps(SEEN))
