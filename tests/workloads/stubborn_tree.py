"""A parent with one child of each kind named in the arguments. Prints the children's pids."""

import ctypes
import os
import signal
import sys
import threading
import time

LIFE = 120


def plain():
    pass


def deaf():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def own_group():
    os.setpgid(0, 0)


def own_session():
    os.setsid()


def reparented():
    """Stays in the session under another name, with a parent outside the tree."""
    if os.fork():
        os._exit(0)
    ctypes.CDLL(None).prctl(15, b"reparented")


def daemon():
    os.setsid()
    if os.fork():
        os._exit(0)


def server():
    """A daemon under a name of its own, as tmux's server is."""
    daemon()
    ctypes.CDLL(None).prctl(15, b"server")


def mps():
    ctypes.CDLL(None).prctl(15, b"nvidia-cuda-mps-server")


def nobody():
    os.setuid(65534)


def worker():
    ctypes.CDLL(None).prctl(15, b"pt_data_worker")


def nobodys_worker():
    nobody()
    worker()


def headless():
    """Its main thread ends, so it looks like a zombie."""
    threading.Thread(target=time.sleep, args=(LIFE,)).start()
    announce()
    ctypes.CDLL(None).pthread_exit(None)


def announce():
    os.write(ready, f"{os.getpid()}\n".encode())


pids = []
for kind in sys.argv[1:]:
    wait, ready = os.pipe()
    if not (child := os.fork()):
        if kind == "zombie":
            announce()
        else:
            globals()[kind]()
            announce()
            time.sleep(LIFE)
        os._exit(0)
    pids.append(int(os.read(wait, 20)))
    if pids[-1] != child:
        os.waitpid(child, 0)
print(*pids or ["alone"], flush=True)
time.sleep(LIFE)
