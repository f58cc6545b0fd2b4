"""Forks workers that slowly dirty their parent's pages, so that RSS stays flat while the job grows."""

import os
import sys
import time

SIZE, WORKERS, SECONDS = 80 << 20, 3, float(sys.argv[1])

data = bytearray(b"x") * SIZE
for _ in range(WORKERS):
    if not os.fork():
        start, done = time.monotonic(), 0
        while done < SIZE:
            due = min(SIZE, int(SIZE * (time.monotonic() - start) / SECONDS))
            for offset in range(done, due, 4096):
                data[offset] = 0
            done = due
            time.sleep(0.05)
        break
else:
    print("ready", flush=True)
time.sleep(600)
