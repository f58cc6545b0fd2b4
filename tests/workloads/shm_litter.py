"""Holds small files in /dev/shm and a System V segment, beside others that a killed child has left.

Run it only in IPC and mount namespaces of its own.
"""

import ctypes
import mmap
import os
import secrets
import signal

KIB, MIB = 1 << 10, 1 << 20
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p


def fill(files):
    """Touch 10M of a segment of 100M, and map some files of 8K."""
    segment = libc.shmget(0, ctypes.c_size_t(100 * MIB), 0o1600)
    ctypes.memset(libc.shmat(segment, None, 0), 1, 10 * MIB)
    for _ in range(files):
        with open(f"/dev/shm/psm_{secrets.token_hex(6)}", "w+b", buffering=0) as file:
            file.write(bytes(8 * KIB))
            libc.mmap(
                None,
                ctypes.c_size_t(8 * KIB),
                mmap.PROT_READ,
                mmap.MAP_SHARED,
                file.fileno(),
                ctypes.c_long(0),
            )


if not os.fork():
    fill(1536)
    os.kill(os.getpid(), signal.SIGKILL)
os.wait()
fill(1200)
print("ready", flush=True)
signal.pause()
