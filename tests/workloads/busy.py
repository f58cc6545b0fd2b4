"""Keeps busy in one way, and checks every result, until its input has a line. It runs on Python 3.9 too.

For each line of input, it starts such a process: by a fork, and for "exec" as a new program. That one prints
its pid when it is busy, and at its end what went wrong. Its exit status follows.
"""

import ctypes
import errno
import hashlib
import json
import os
import select
import signal
import sys
import threading
import zlib

KIND = sys.argv[1]
libc = ctypes.CDLL(None, use_errno=True)
faults = {"EINTR": 0, "changed": 0}
if KIND == "numpy":
    import numpy as np


class AlarmError(Exception):
    pass


def malloc():
    rows = [{"n": n, "data": bytes([n % 251]) * (n * 37 % 9000)} for n in range(200)]
    rows[0]["rows"] = rows
    return zlib.crc32(b"".join(row["data"] for row in rows))


def threads():
    return hashlib.sha256(bytes(100_000)).digest(), sum(n * n for n in range(2000))


def syscalls():
    """Native code that, unlike CPython, makes no call again."""
    event = ctypes.create_string_buffer(16)
    for wait in (lambda: libc.epoll_wait(EPOLL.fileno(), event, 1, 1), lambda: libc.usleep(500)):
        faults["EINTR"] += wait() < 0 and ctypes.get_errno() == errno.EINTR
    return os.write(PIPE[1], b"x" * 9000), os.read(PIPE[0], 9000)


def numpy():
    matrix = np.arange(3600.0).reshape(60, 60) % 7
    return np.sort(matrix @ matrix, axis=None).tobytes()


def signals(seconds=0.0005):
    """Each signal must reach its handler once."""
    before = len(handled)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    while len(handled) == before:
        sum(range(50))
    return len(handled) - before


def raising():
    """Each exception of a handler must reach the code that it interrupts."""
    try:
        signals(0.002)
    except (AlarmError, SystemError) as error:
        return type(error)
    return None


def on_alarm(*_):
    handled.append(1)
    if KIND == "raising":
        raise AlarmError


def repeat(work, expected, is_done):
    while not is_done():
        faults["changed"] += work() != expected


def queue_works():
    """Whether a pending call of the job's own still runs, and runs once."""
    calls = []
    callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: calls.append(1) or 0)
    ctypes.pythonapi.Py_AddPendingCall(callback, None)
    for _ in range(100):
        ctypes.pythonapi.Py_MakePendingCalls()
    return calls == [1]


def be_busy():
    work, done = globals()[KIND], threading.Event()
    expected = work()
    others = [
        threading.Thread(target=repeat, args=(work, expected, done.is_set))
        for _ in range(2 * (KIND == "threads"))
    ]
    for thread in others:
        thread.start()
    print(os.getpid(), flush=True)
    repeat(work, expected, lambda: select.select([0], [], [], 0)[0])
    os.read(0, 1)
    done.set()
    for thread in others:
        thread.join()
    faults["changed"] += not queue_works()
    print(json.dumps(faults), flush=True)


EPOLL, PIPE, handled = select.epoll(), os.pipe(), []
signal.signal(signal.SIGALRM, on_alarm)
if "once" in sys.argv:
    be_busy()
    sys.exit()
while line := os.read(0, 5):
    if not (child := os.fork()):
        if line == b"exec\n":
            os.execv(sys.executable, [sys.executable, *sys.argv, "once"])
        be_busy()
        sys.exit()
    print(os.waitpid(child, 0)[1], flush=True)
