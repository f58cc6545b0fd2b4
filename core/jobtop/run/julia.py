"""The variables that load the GC hook into a job's Julia processes and tell them the limit."""

import contextlib
import os
import re
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from jobtop import hooks
from jobtop.units import MIB

_JULIA = hooks.FOLDER / "bin/julia"


def hooked(command: Sequence[str], variables: dict[str, str]) -> list[str]:
    """A Julia that is named by its path goes through the stand-in too."""
    if not (_is_julia(command) and "/" in command[0] and shutil.which(command[0]) and shutil.which(_JULIA)):
        return [*command]
    variables["JOBTOP_JULIA"] = command[0]
    return [str(_JULIA), *command[1:]]


def add_hook(variables: dict[str, str]) -> None:
    if shutil.which("julia", path=variables.get("PATH", "")) and shutil.which(_JULIA):
        variables["PATH"] = f"{_JULIA.parent}:{variables['PATH']}"
    # Where there is no home to write to, as in many a pod, Julia still has the stand-in.
    with contextlib.suppress(OSError, RuntimeError):
        _add_julia_depot(variables)


def add_limit(variables: dict[str, str], command: Sequence[str], limit: int, ranks: int) -> None:
    if "JULIA_HEAP_SIZE_HINT" not in variables:
        whole = limit // MIB
        hint = f"{max(whole // (ranks * (1 + _julia_workers(command))), 1)}M"
        variables |= {"JULIA_HEAP_SIZE_HINT": hint, "JOBTOP_JULIA_HEAP": f"{whole} {hint}"}


def _add_julia_depot(variables: dict[str, str]) -> None:
    """Julia runs the startup file of its first depot, so put one first whose startup file is jobtop's.

    That file takes it off the list again. A Julia that runs no startup file leaves it there and writes to
    it, so all else in it links to the depot that was first.
    """
    depots = variables.get("JULIA_DEPOT_PATH")
    if depots == "":  # no depots at all
        return
    if depots is None or depots.startswith(":"):
        depots = f"{Path.home() / '.julia'}:{depots or ''}"
    first = Path(depots.partition(":")[0]).expanduser().absolute()
    if (first / "config/jobtop_gc.jl").is_file() and (first / "config").is_symlink():  # a run within a run
        return
    key = zlib.crc32(os.fsencode(f"{first}:{hooks.FOLDER}"))
    mirror = platformdirs.user_cache_path("jobtop") / f"julia-depot-{key:08x}"
    mirror.mkdir(mode=0o700, parents=True, exist_ok=True)
    links = {entry.name: entry for entry in first.glob("*")} | {"config": hooks.FOLDER / "julia"}
    for name, target in links.items():
        with contextlib.suppress(FileExistsError):
            (mirror / name).symlink_to(target)
    for link in mirror.iterdir():
        if link.name not in links and link.is_symlink():  # Julia cannot make a folder where a dead link is
            link.unlink(missing_ok=True)
    variables["JULIA_DEPOT_PATH"] = f"{mirror}:{depots}"


def _is_julia(command: Sequence[str]) -> bool:
    return os.path.basename(command[0]) == "julia"


def _julia_workers(command: Sequence[str]) -> int:
    options = " ".join(command).partition(".jl")[0]
    found = _is_julia(command) and re.search(r" (?:-p ?|--procs[= ])([0-9]{1,6})\b", options)
    return int(found[1]) if found else 0
