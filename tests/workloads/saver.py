"""It and its worker note each USR1 in FOLDER/PID: saver.py FOLDER [MIB_PER_SECOND CAP_MIB]"""

import os
import signal
import sys
import time


def save(*_):
    with open(f"{sys.argv[1]}/{os.getpid()}", "a") as file:
        file.write("saved\n")


signal.signal(signal.SIGUSR1, save)
rate, cap = map(float, sys.argv[2:] or (0, 0))
if worker := os.fork():
    print(f"{os.getpid()} {worker}\n", end="", flush=True)
heap, start = [], time.monotonic()
while True:
    while worker and len(heap) < 4 * min(cap, rate * (time.monotonic() - start)):
        heap.append(b"x" * (1 << 18))
    time.sleep(0.05)
