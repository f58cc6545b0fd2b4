"""The variables that load the GC hooks into a job and tell its runtimes the real limit."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from jobtop import hooks
from jobtop.run import julia, jvm

_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE")


def hooked(command: Sequence[str], variables: dict[str, str]) -> list[str]:
    return julia.hooked(command, variables)


def add_hooks(variables: dict[str, str]) -> None:
    _prepend(variables, "PYTHONPATH", hooks.FOLDER / "python")
    julia.add_hook(variables)


def add_heap_hints(
    variables: dict[str, str], command: Sequence[str], limit: int, seen: int | None = None
) -> None:
    """A hint that the user has set stays, and one on a command line wins over these by itself.

    `seen` is the limit that a JVM finds unaided. It announces its options, so it gets none needlessly.
    """
    ranks = _count(next((variables[name] for name in _LOCAL_RANKS if name in variables), ""))
    julia.add_limit(variables, command, limit, ranks)
    jvm.add_limit(variables, command, limit // ranks, seen)


def _prepend(variables: dict[str, str], name: str, folder: Path) -> None:
    # An empty entry would stand for the working folder.
    variables[name] = os.pathsep.join(filter(None, [str(folder), variables.get(name)]))


def _count(text: str) -> int:
    """Slurm writes `4(x2),3`."""
    found = re.match(r"[1-9][0-9]{0,5}", text)
    return int(found[0]) if found else 1
