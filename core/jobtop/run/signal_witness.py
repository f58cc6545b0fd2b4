"""Tells a signal that was sent to jobtop alone from one that the job got as well.

Slurm, `timeout` and a terminal signal a whole group, and the kernel does not say so. Forwarding such a
signal would deliver it twice, and a second SIGTERM or SIGUSR1 often means "stop saving and quit".
"""

import contextlib
import subprocess

from jobtop.sources.credentials import read_credentials
from jobtop.sources.procfs import Procfs


class SignalWitness:
    """An idle `cat` beside the job. It inherits jobtop's blocked signals, so whatever reaches it stays
    pending, and it ends with jobtop, whose pipe it reads."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._start()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def saw(self, numbers: set[int]) -> set[int]:
        """Those of these signals that have reached it since the last call."""
        seen: set[int] = set()
        if self._process and self._process.poll() is None:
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
        with contextlib.suppress(OSError):  # an image with no `cat`: every signal is forwarded
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                ["cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/"
            )
