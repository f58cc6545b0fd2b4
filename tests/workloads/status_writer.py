"""Owns a file until it is killed. Arguments: the path, and `pid`, `open` or `flock`."""

import fcntl
import os
import sys

path, how = sys.argv[1:]
descriptor = os.open(path, os.O_CREAT | os.O_RDWR)
if how == "pid":
    os.write(descriptor, f"{os.getpid()}\n".encode())
    os.close(descriptor)
elif how == "flock":
    fcntl.flock(descriptor, fcntl.LOCK_EX)
print("ready", flush=True)
sys.stdin.read()
