"""Fills a file in memory, which its RSS never shows: tmpfs_filler.py MIB_PER_SECOND"""

import ctypes
import os
import sys
import time

file = ctypes.CDLL(None).memfd_create(b"batches", 0)  # some builds of Python leave it out of `os`
print("ready", flush=True)
for _ in range(1024):
    os.write(file, bytes(1 << 20))
    time.sleep(1 / float(sys.argv[1]))
