"""Runs Slurm's commands, each for a limited time."""

import contextlib
import os
import shutil
import signal
import subprocess

from jobtop.slurm import TASK_CONTEXTS

# A user's own filters, such as SQUEUE_USERS, or another cluster would hide a running job.
_HIDING = "SQUEUE_", "SINFO_", "SCONTROL_", "SLURM_CLUSTERS"


def script_context() -> str | None:
    """The kind of prolog or epilog in which jobtop runs. Slurm's manual warns against asking it there."""
    context = os.environ.get("SLURM_SCRIPT_CONTEXT", "")
    return None if context in TASK_CONTEXTS else context


class SlurmCommands:
    """Runs one command at a time. Another thread may end it."""

    def __init__(self) -> None:
        self._running: subprocess.Popen[str] | None = None
        self._closed = False

    def output(self, name: str, *arguments: str, seconds: float) -> str | None:
        """What the command prints: nothing for a job that Slurm does not know, and None if it fails."""
        if self._closed or not (program := shutil.which(name)):
            return None
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_HIDING)}
        try:
            self._running = running = subprocess.Popen(
                [program, *arguments],
                env=environment | {"SLURM_TIME_FORMAT": "%s"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                start_new_session=True,  # so that what a site's wrapper starts is ended with it
            )
        except OSError:
            return None
        with running:
            try:
                output, errors = running.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                self._kill()
                return None
        if running.returncode:
            return "" if "Invalid job id specified" in errors else None
        return output

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _kill(self) -> None:
        if (running := self._running) and running.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(running.pid, signal.SIGKILL)
