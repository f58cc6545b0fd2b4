"""Keeps forking while it is being killed. Every process of it holds standard output open."""

import os
import signal
import subprocess
import sys
import time

END = time.monotonic() + 60
MOST = 300


def rest():
    time.sleep(max(0, END - time.monotonic()))
    os._exit(0)


def daemonise():
    if not (child := os.fork()):
        os.setsid()
        if not os.fork():
            rest()
        os._exit(0)
    os.waitpid(child, 0)


def repeat(start):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("ready", flush=True)
    for _ in range(MOST):
        start()
        time.sleep(0.01)


def daemons():
    repeat(daemonise)


def programs():
    repeat(lambda: subprocess.Popen(["sleep", "60"], start_new_session=True))


def hopper():
    """A child that has a new pid, parent and session every few milliseconds."""
    if os.fork():
        print("ready", flush=True)
        return
    while time.monotonic() < END:
        os.setsid()
        time.sleep(0.003)
        if os.fork():
            os._exit(0)


def phoenix():
    """Answers SIGTERM by leaving a daemon in its place."""

    def rise(*_):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        daemonise()
        os._exit(0)

    signal.signal(signal.SIGTERM, rise)
    print("ready", flush=True)


globals()[sys.argv[1]]()
rest()
