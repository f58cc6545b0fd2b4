"""Holds some memory, and reads a file over and over: pager.py FILE MIB HOW.

HOW is `jump` (through a mapping, as a program runs its code), `scan` (a mapping, in order) or `read`.
"""

import mmap
import os
import sys
import time

PAGE, CHUNK = mmap.PAGESIZE, 1 << 20

path, held, how = sys.argv[1], b"x" * (int(sys.argv[2]) << 20), sys.argv[3]
file = os.open(path, os.O_RDONLY)
os.fsync(file)
os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)  # so that its pages are charged to this cgroup
mapped, at = mmap.mmap(file, 0, prot=mmap.PROT_READ), 0
if how == "jump":
    mapped.madvise(mmap.MADV_RANDOM)
print("ready", flush=True)
while True:
    if how == "read":
        at = (at + len(os.pread(file, CHUNK, at))) % len(mapped)
    else:
        for _ in range(40 if how == "jump" else CHUNK // PAGE):
            at = (at + PAGE * (37 if how == "jump" else 1)) % len(mapped)
            mapped[at]
    time.sleep(0.02)
