"""Fills a file in memory, which its RSS never shows: tmpfs_filler.py MIB_PER_SECOND"""

import os
import sys
import time

file = os.memfd_create("batches")
print("ready", flush=True)
for _ in range(1024):
    os.write(file, bytes(1 << 20))
    time.sleep(1 / float(sys.argv[1]))
