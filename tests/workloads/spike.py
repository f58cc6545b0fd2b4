"""Holds some MiB for a moment, between two pauses: spike.py WAY MIB [PAUSE_SECONDS]"""

import mmap
import os
import subprocess
import sys
import tempfile
import time

way, size, pause = sys.argv[1], int(sys.argv[2]) << 20, float(sys.argv[3]) if sys.argv[3:] else 1


def children(count):
    """Each holds its share until all of them have theirs."""
    code = f"import sys; held = b'x' * {size // count}; print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    started = [subprocess.Popen([sys.executable, "-S", "-c", code], **pipes) for _ in range(count)]
    assert all(child.stdout.readline() for child in started)
    for child in started:
        child.communicate()
        assert child.returncode == 0


def write(folder):
    with tempfile.TemporaryFile(dir=folder) as file:
        for _ in range(size >> 20):
            file.write(bytes(1 << 20))


ballast = b"x" * size if way == "beside" else None
print("ready", flush=True)
sys.stdin.readline() if pause == 0 else time.sleep(pause)
if way in {"self", "last"}:
    len(b"x" * size)
elif way in {"child", "beside", "children"}:
    children(4 if way == "children" else 1)
elif way in {"tmpfs", "disk"}:
    write("/dev/shm" if way == "tmpfs" else os.curdir)
elif way == "mapped":
    with open(sys.argv[4], "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        sum(mapped[:: mmap.PAGESIZE])
print("done", flush=True)
if way != "last":
    sys.stdin.readline() if pause == 0 else time.sleep(pause)
