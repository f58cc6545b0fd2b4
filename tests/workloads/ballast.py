"""Fills some MiB, and forks children that share them."""

import os
import sys
import time

ballast = b"x" * (int(sys.argv[1]) << 20)
if all(os.fork() for _ in range(int(sys.argv[2]))):
    print("ready", flush=True)
time.sleep(120)
