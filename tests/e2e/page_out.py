#!/usr/bin/python3
"""Keeps taking a process's model out of RAM, as a host that is short of it does. Usage: page_out.py PID"""

import ctypes
import os
import sys
import time
from pathlib import Path

PROCESS_MADVISE, MADV_PAGEOUT = 440, 21
pid = int(sys.argv[1])
process, syscall = os.pidfd_open(pid), ctypes.CDLL(None).syscall
while True:
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        if line.endswith(".gguf"):
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            region = (ctypes.c_size_t * 2)(start, end - start)
            syscall(PROCESS_MADVISE, process, region, ctypes.c_size_t(1), MADV_PAGEOUT, 0)
    time.sleep(4)
