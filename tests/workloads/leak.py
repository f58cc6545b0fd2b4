"""Leaks steadily, up to a cap: leak.py MIB_PER_SECOND [CAP_MIB]"""

import sys
import time

rate, cap = float(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 1024
heap, start = [], time.monotonic()
print("ready", flush=True)
while True:
    due = min(cap, rate * (time.monotonic() - start))
    while len(heap) < 4 * due:
        heap.append(b"x" * (1 << 18))
    time.sleep(0.05)
