"""Obeys commands, one a line: `PID VERB`. It forks copies of itself, and each takes its orders by signal.

Verbs: fork, grow, rename, exit. Nobody reaps, so a child that exits stays a zombie while its parent lives.
"""

import os
import signal
import sys
from pathlib import Path

VERBS = {name: signal.SIGRTMIN + n for n, name in enumerate(("fork", "grow", "rename", "exit"))}


def obey():
    heap = []
    while True:
        order = signal.sigwait(VERBS.values())
        if order == VERBS["fork"] and os.fork():
            continue  # the child answers
        if order == VERBS["grow"]:
            heap.append(b"x" * (2 << 20))
        if order == VERBS["rename"]:
            Path("/proc/self/comm").write_text(f"a) b{len(heap)}")
        os.write(1, b"%d\n" % os.getpid())
        if order == VERBS["exit"]:
            os._exit(0)


signal.pthread_sigmask(signal.SIG_BLOCK, VERBS.values())
if not (first := os.fork()):
    obey()
print(first, flush=True)
for line in sys.stdin:
    pid, verb = line.split()
    os.kill(int(pid), VERBS[verb])
