"""Prints the name of each signal that it gets, and exits with 7 on SIGUSR2."""

import os
import signal
import sys

WATCHED = {signal.Signals[f"SIG{name}"] for name in ("HUP", "INT", "TERM", "USR1", "USR2", "XCPU")}
signal.pthread_sigmask(signal.SIG_BLOCK, WATCHED)
print(os.getpid(), flush=True)
while (number := signal.sigwait(WATCHED)) != signal.SIGUSR2:
    print(signal.Signals(number).name, flush=True)
sys.exit(7)
