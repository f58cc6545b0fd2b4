"""Loads the GC hook into a job's Julia processes, and tells them the limit."""

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from jobtop import hooks
from jobtop.run import mirrors
from jobtop.units import MIB

_WRAPPER, _HOOKS = hooks.FOLDER / "bin/julia", hooks.FOLDER / "julia"
# What Julia and Pkg make in the first depot.
_DEPOT_FOLDERS = (
    *("artifacts", "clones", "compiled", "dev", "environments"),
    *("logs", "packages", "registries", "scratchspaces"),
)


def add_hook(variables: dict[str, str]) -> None:
    # There may be no home to write to, as in many a pod.
    with contextlib.suppress(OSError, RuntimeError):
        mirrors.add_wrapper(variables, "julia", hooks=str(_HOOKS))
    with contextlib.suppress(OSError, RuntimeError):
        _add_depot(variables, create=False)


def hooked(command: Sequence[str], variables: dict[str, str]) -> list[str]:
    """The command to run. A Julia goes through the wrapper, even if it is named by its path."""
    julia = _is_julia(command) and shutil.which(command[0], path=variables.get("PATH"))
    if not julia:
        return [*command]
    with contextlib.suppress(OSError, RuntimeError):
        _add_depot(variables, create=True)
    if mirrors.is_wrapper(julia) or not shutil.which(mirrors.SHELL):
        return [*command]
    variables["JOBTOP_JULIA"] = julia
    return [mirrors.SHELL, "-p", str(_WRAPPER), *command[1:]]


def add_limit(variables: dict[str, str], command: Sequence[str], limit: int, ranks: int) -> None:
    """Set the heap size hint, unless the user has. One on a command line overrides it anyway."""
    if "JULIA_HEAP_SIZE_HINT" not in variables:
        whole = limit // MIB  # Julia keeps a margin itself
        hint = f"{max(whole // (ranks * (1 + _workers(command))), 1)}M"
        # By the second variable the hook knows the hint for jobtop's, and divides it among added workers.
        variables |= {"JULIA_HEAP_SIZE_HINT": hint, "JOBTOP_JULIA_HEAP": f"{whole} {hint}"}


def _add_depot(variables: dict[str, str], *, create: bool) -> None:
    """Put a depot with jobtop's startup file first, since Julia runs the first depot's.

    That file takes it off the list again. A Julia that runs no startup file leaves it there and writes to
    it, so all else in it links to the depot that was first. Someone with no depot gets one only by `create`.
    """
    depots = variables.get("JULIA_DEPOT_PATH")
    if depots == "":  # no depots at all
        return
    if depots is None or depots.startswith(":"):
        depots = f"{Path.home() / '.julia'}:{depots or ''}"
    first = Path(depots.partition(":")[0]).expanduser().absolute()
    is_ours = (first / "config/jobtop_gc.jl").is_file() and (first / "config").is_symlink()
    if is_ours or not (create or first.is_dir()):
        return
    for name in _DEPOT_FOLDERS:  # or a first package would be installed in the cache, and be lost
        with contextlib.suppress(OSError):
            (first / name).mkdir(parents=True)
    links = {entry.name: entry for entry in first.glob("*")} | {"config": _HOOKS}
    mirror = mirrors.mirror("julia-depot", str(first), links)
    variables["JULIA_DEPOT_PATH"] = f"{mirror}:{depots}"


def _is_julia(command: Sequence[str]) -> bool:
    return os.path.basename(command[0]) == "julia"


def _workers(command: Sequence[str]) -> int:
    options = " ".join(command).partition(".jl")[0]
    found = _is_julia(command) and re.search(r" (?:-p ?|--procs[= ])([0-9]{1,6})\b", options)
    return int(found[1]) if found else 0
