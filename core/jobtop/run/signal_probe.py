"""Tells a signal that was sent to jobtop alone from one that the job got as well.

Slurm, `timeout` and a terminal signal a whole group, and the kernel does not say so. Forwarding such a
signal would deliver it twice, and a second SIGTERM or SIGUSR1 often means "stop saving and quit".
"""

import contextlib
import os
import signal
import subprocess

from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs

# A trap ends the `read`, which is made again until the pipe closes.
_TRAPS = """for n; do trap "echo $n; caught=1" $n; done; while caught=; read _ || [ "$caught" ]; do :; done"""
_CATCHABLE = sorted(set(range(1, 32)) - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD})


class SignalProbe:
    """An idle `cat` beside the job. It ends with jobtop, whose pipe it reads.

    It inherits jobtop's blocked signals, so whatever reaches it stays pending. Where the kernel does not show
    pending signals, as gVisor does not, a shell takes its place and names each signal that it catches.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._shows_pending = False
        with contextlib.suppress(OSError):
            self._shows_pending = read_credentials(Procfs(), os.getpid()).pending is not None
        self._start()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def saw(self, numbers: set[int]) -> set[int]:
        """The signals among these that have reached the probe since the last call."""
        seen: set[int] = set()
        if self._process and not self._shows_pending:
            self._process.send_signal(signal.SIGCONT)  # or a stopped one would never answer
            seen = numbers & set(map(int, self._process.communicate()[0].split())) - {signal.SIGCONT}
        elif self._process and self._process.poll() is None:
            with contextlib.suppress(OSError):
                status = read_credentials(Procfs(), self._process.pid)
                if not status.pending:
                    return seen
                seen = set(filter(status.has_pending, numbers))
        self.close()
        self._start()
        return seen

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()

    def _start(self) -> None:
        with contextlib.suppress(OSError):  # an image with no such program: every signal is forwarded
            self._process = subprocess.Popen(
                ["cat"] if self._shows_pending else ["/bin/sh", "-c", _TRAPS, "sh", *map(str, _CATCHABLE)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL if self._shows_pending else subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd="/",
                preexec_fn=None if self._shows_pending else _unblock,  # noqa: PLW1509 (it takes no lock)
            )


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
