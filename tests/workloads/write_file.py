"""Writes a file at a steady rate, as a copy of a data set does: write_file.py PATH MIB_PER_SECOND MIB"""

import os
import sys
import time

rate, size = float(sys.argv[2]), int(sys.argv[3])
with open(sys.argv[1], "wb", buffering=0) as file:
    os.unlink(file.name)
    print("ready", flush=True)
    start = time.monotonic()
    for written in range(size):
        time.sleep(max(0, start + written / rate - time.monotonic()))
        file.write(b"x" * (1 << 20))
        if written % 8 == 0:
            os.fdatasync(file.fileno())
    print("done", flush=True)
    time.sleep(600)
