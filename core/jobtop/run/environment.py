"""The variables that load the GC hooks into a job and tell its runtimes the real limit."""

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

JVM_HEAP_PERCENT = 75  # the rest is for classes, compiled code and stacks
JVM_DEFAULT_HEAP = 0.25  # of the memory that it sees

_JULIA = hooks.FOLDER / "bin/julia"
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE")


def hooked(command: Sequence[str], variables: dict[str, str]) -> list[str]:
    """A Julia that is named by its path goes through the stand-in too."""
    if not (_is_julia(command) and "/" in command[0] and shutil.which(command[0]) and shutil.which(_JULIA)):
        return [*command]
    variables["JOBTOP_JULIA"] = command[0]
    return [str(_JULIA), *command[1:]]


def add_hooks(variables: dict[str, str]) -> None:
    _prepend(variables, "PYTHONPATH", hooks.FOLDER / "python")
    if shutil.which("julia", path=variables.get("PATH", "")) and shutil.which(_JULIA):
        _prepend(variables, "PATH", _JULIA.parent)
    # Where there is no home to write to, as in many a pod, Julia still has the stand-in.
    with contextlib.suppress(OSError, RuntimeError):
        _add_julia_depot(variables)


def add_heap_hints(
    variables: dict[str, str], command: Sequence[str], limit: int, seen: int | None = None
) -> None:
    """A hint that the user has set stays, and one on a command line wins over these by itself.

    `seen` is the limit that a JVM finds unaided. It announces its options, so it gets none needlessly.
    """
    ranks = _count(next((variables[name] for name in _LOCAL_RANKS if name in variables), ""))
    if "JULIA_HEAP_SIZE_HINT" not in variables:
        whole = limit // MIB  # Julia keeps a margin itself, and collects without rest if it is given less
        hint = f"{max(whole // (ranks * (1 + _julia_workers(command))), 1)}M"
        # The hook divides the whole again when workers are added.
        variables |= {"JULIA_HEAP_SIZE_HINT": hint, "JOBTOP_JULIA_HEAP": f"{whole} {hint}"}
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    share = limit // ranks
    options = [variables.get(name, "") for name in ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")]
    chosen = re.search(r"-Xmx|-XX:Max(RAM|HeapSize)", " ".join([*options, *command]))
    if not chosen and share != seen and host * JVM_DEFAULT_HEAP > share * JVM_HEAP_PERCENT / 100:
        flags = f"-XX:MaxRAM={share} -XX:MaxRAMPercentage={JVM_HEAP_PERCENT}"
        variables["JAVA_TOOL_OPTIONS"] = f"{flags} {options[0]}".rstrip()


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


def _prepend(variables: dict[str, str], name: str, folder: Path) -> None:
    # An empty entry would stand for the working folder.
    variables[name] = os.pathsep.join(filter(None, [str(folder), variables.get(name)]))


def _is_julia(command: Sequence[str]) -> bool:
    return os.path.basename(command[0]) == "julia"


def _julia_workers(command: Sequence[str]) -> int:
    options = " ".join(command).partition(".jl")[0]
    found = _is_julia(command) and re.search(r" (?:-p ?|--procs[= ])([0-9]{1,6})\b", options)
    return int(found[1]) if found else 0


def _count(text: str) -> int:
    """Slurm writes `4(x2),3`."""
    found = re.match(r"[1-9][0-9]{0,5}", text)
    return int(found[0]) if found else 1
