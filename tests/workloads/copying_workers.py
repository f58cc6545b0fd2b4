"""Forked workers that copy their parent's pages, with no rise in RSS: copying_workers.py MIB SECONDS"""

import os
import sys
import time

PAGE, WORKERS, STEPS = 4096, 4, 100
size, seconds = int(sys.argv[1]) << 20, float(sys.argv[2])
data = bytearray(b"x") * size
print("ready", flush=True)
workers = []
for _ in range(WORKERS):
    if pid := os.fork():
        workers.append(pid)
        continue
    for step in range(STEPS):
        time.sleep(seconds / STEPS)
        for offset in range(step * size // STEPS, (step + 1) * size // STEPS, PAGE):
            data[offset] = 0
    time.sleep(600)
pid, _ = os.wait()
sys.exit(f"worker {pid} died")
