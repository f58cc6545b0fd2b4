"""The variables that load the GC hooks into a job and tell its runtimes the real limit."""

import os
import re
from collections.abc import Sequence

from jobtop import hooks
from jobtop.run import julia, jvm
from jobtop.run.memory_limit import MemoryLimit

_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE")


def add_hooks(variables: dict[str, str]) -> None:
    _add_python_hook(variables)
    julia.add_hook(variables)


def limited(command: Sequence[str], variables: dict[str, str], memory_limit: MemoryLimit) -> Sequence[str]:
    """Tells Julia and the JVM the limit, and returns the command to run. A size that the user set stays."""
    if not memory_limit.limit:
        return command
    ranks = _count(next((variables[name] for name in _LOCAL_RANKS if name in variables), ""))
    julia.add_limit(variables, command, memory_limit.limit, ranks)
    return jvm.limited(command, variables, memory_limit.limit, ranks, memory_limit.seen_by_jvm)


def _add_python_hook(variables: dict[str, str]) -> None:
    folder, path = str(hooks.FOLDER / "python"), variables.get("PYTHONPATH")
    if not path:
        variables["PYTHONPATH"] = f"{folder}/"  # the slash tells sitecustomize that it was empty
    elif folder not in map(os.path.normpath, path.split(os.pathsep)):  # a run within a run has it
        variables["PYTHONPATH"] = f"{folder}{os.pathsep}{path}"


def _count(text: str) -> int:
    """The first count in a variable, which Slurm writes like `4(x2),3`."""
    found = re.match(r"[1-9][0-9]{0,5}", text)
    return int(found[0]) if found else 1
