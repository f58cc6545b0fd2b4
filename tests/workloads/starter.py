"""Starts workers in any language: `starter.py HOW COUNT COMMAND...`. It dies when its input closes.

HOW lists what ties them to it, such as `stdin,stdout`. `{pid}` in the command stands for its own pid.
"""

import os
import signal
import socket
import subprocess
import sys
import threading


def start(how, command, number):
    options = {name: subprocess.PIPE if name in how else subprocess.DEVNULL for name in ("stdin", "stdout")}
    options["stderr"] = subprocess.PIPE if "stderr" in how else subprocess.DEVNULL
    ours, theirs = socket.socketpair()
    words = [word.format(pid=os.getpid(), number=number, fd=theirs.fileno()) for word in command]
    passed = [theirs.fileno()] if "socket" in how else []
    with theirs:
        return ours, subprocess.Popen(words, pass_fds=passed, start_new_session="setsid" in how, **options)


if __name__ == "__main__":
    workers = [start(sys.argv[1].split(","), sys.argv[3:], number) for number in range(int(sys.argv[2]))]
    for _, worker in workers:
        threading.Thread(target=worker.wait).start()
    os.write(1, b"ready\n")
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGKILL)
