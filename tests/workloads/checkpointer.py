"""A launcher and a rank in its own group. On SIGTERM the rank runs a program that writes the file given."""

import os
import signal
import subprocess
import sys
import time


def save(*_):
    subprocess.run(["sh", "-c", 'sleep 0.3; echo saved > "$0"', sys.argv[1]], check=True)
    os._exit(0)


if not os.fork():
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, save)
    print(os.getpid(), flush=True)
for _ in range(2400):  # Python misses a signal that comes just before a sleep until that sleep ends
    time.sleep(0.05)
