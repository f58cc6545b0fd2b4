"""Holds 100 MiB in cycles that only a forced collection frees. It runs on Python 3.8 too.

Arguments choose what else it does; it echoes each line of its input, to show that it is well.
"""

import gc
import os
import signal
import sys
import threading
import time


class Cycle:
    def __init__(self, size):
        self.itself, self.data = self, b"x" * size


class Watched(Cycle):
    def __del__(self):
        print("finalized on", "main" if threading.get_ident() == MAIN else "other", flush=True)


MAIN = threading.get_ident()
gc.disable()
if "fork" in sys.argv and os.fork():
    os.wait()
    sys.exit()
if "handler" in sys.argv:
    signal.signal(signal.SIGUSR1, lambda *_: gc.collect())
if "tidy" not in sys.argv:
    for _ in range(100):
        Cycle(1 << 20)
if "finalizer" in sys.argv:
    Watched(1)
print(os.getpid(), flush=True)
while "working" in sys.argv:
    time.sleep(0.01)
if "long-call" in sys.argv:
    sum(range(1 << 60))
for line in sys.stdin:
    print(line.strip(), flush=True)
