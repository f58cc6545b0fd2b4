"""Leaves a file in /dev/shm that only its resource tracker will remove. Prints the file's name."""

import os
import signal
import time
from multiprocessing import shared_memory

block = shared_memory.SharedMemory(create=True, size=4096)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork():
    print(block.name, flush=True)
time.sleep(120)
