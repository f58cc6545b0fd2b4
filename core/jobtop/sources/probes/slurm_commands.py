"""Runs Slurm's commands, each for a limited time."""

import os
import shutil
import subprocess

from jobtop.slurm import TASK_CONTEXTS
from jobtop.sources import commands

# A user's own filters, such as SQUEUE_USERS, or another cluster would hide a running job.
_HIDING = "SQUEUE_", "SINFO_", "SCONTROL_", "SLURM_CLUSTERS"


def script_context() -> str | None:
    """The kind of prolog or epilog in which jobtop runs. Slurm's manual warns against asking it there."""
    context = os.environ.get("SLURM_SCRIPT_CONTEXT", "")
    return None if context in TASK_CONTEXTS else context


class SlurmCommands:
    """Runs one command at a time. Another thread may end it."""

    def __init__(self) -> None:
        self._running: subprocess.Popen[bytes] | None = None
        self._closed = False

    def output(self, name: str, *arguments: str, seconds: float) -> str | None:
        """What the command prints: nothing for a job that Slurm does not know, and None if it fails."""
        if self._closed or not (program := shutil.which(name)):
            return None
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_HIDING)}
        environment["SLURM_TIME_FORMAT"] = "%s"
        try:
            with commands.started([program, *arguments], environment) as running:
                self._running = running
                try:
                    output, errors = running.communicate(timeout=seconds)
                except subprocess.TimeoutExpired:
                    commands.end(running)
                    return None
        except OSError:
            return None
        if running.returncode:
            return "" if b"Invalid job id specified" in errors else None
        return output.decode(errors="replace")

    def close(self) -> None:
        self._closed = True
        if self._running:
            commands.end(self._running)
