"""Takes a lock, or waits for it, until it is killed. Arguments: the path, and `flock`, `posix` or `ofd`."""

import fcntl
import os
import struct
import sys

path, kind = sys.argv[1:]
descriptor = os.open(path, os.O_CREAT | os.O_RDWR)
print("opened", flush=True)
sys.stdin.readline()
if kind == "ofd":
    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLKW, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
else:
    (fcntl.flock if kind == "flock" else fcntl.lockf)(descriptor, fcntl.LOCK_EX)
print("locked", flush=True)
sys.stdin.read()
