"""Loads the GC hook into a job's Julia processes, and tells them the limit."""

import contextlib
import os
import re
import shlex
import shutil
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs

from jobtop import hooks
from jobtop.units import MIB

_STAND_IN, _HOOKS, _SHELL = hooks.FOLDER / "bin/julia", hooks.FOLDER / "julia", "/bin/bash"
# What Julia and Pkg make in the first depot.
_DEPOT_FOLDERS = (
    *("artifacts", "clones", "compiled", "dev", "environments"),
    *("logs", "packages", "registries", "scratchspaces"),
)


def add_hook(variables: dict[str, str]) -> None:
    # There may be no home to write to, as in many a pod.
    with contextlib.suppress(OSError, RuntimeError):
        _add_stand_in(variables)
    with contextlib.suppress(OSError, RuntimeError):
        _add_depot(variables, create=False)


def hooked(command: Sequence[str], variables: dict[str, str]) -> list[str]:
    """The command to run. A Julia goes through the stand-in, even if it is named by its path."""
    julia = _is_julia(command) and shutil.which(command[0], path=variables.get("PATH"))
    if not julia:
        return [*command]
    with contextlib.suppress(OSError, RuntimeError):
        _add_depot(variables, create=True)
    if _is_stand_in(julia) or not shutil.which(_SHELL):
        return [*command]
    variables["JOBTOP_JULIA"] = julia
    return [_SHELL, "-p", str(_STAND_IN), *command[1:]]


def add_limit(variables: dict[str, str], command: Sequence[str], limit: int, ranks: int) -> None:
    """A hint that the user has set stays, and one on a command line wins over this one by itself."""
    if "JULIA_HEAP_SIZE_HINT" not in variables:
        whole = limit // MIB  # Julia keeps a margin itself
        hint = f"{max(whole // (ranks * (1 + _workers(command))), 1)}M"
        # By the second variable the hook knows the hint for jobtop's, and divides it among added workers.
        variables |= {"JULIA_HEAP_SIZE_HINT": hint, "JOBTOP_JULIA_HEAP": f"{whole} {hint}"}


def _add_stand_in(variables: dict[str, str]) -> None:
    """Puts a copy of the stand-in first on the PATH, for the Julia that is first there now.

    Scripts find Julia's libraries and headers from `which julia`, so links to those lie around the copy.
    """
    julia = shutil.which("julia", path=variables.get("PATH", ""))
    if not julia or _is_stand_in(julia) or not shutil.which(_SHELL):
        return
    home = Path(julia).resolve().parent.parent
    mirror = _mirror("julia", f"{os.path.abspath(julia)}:{home}")
    _link(mirror, {entry.name: entry for entry in home.glob("*") if entry.name != "bin"})
    paths = f"jobtop_julia={shlex.quote(os.path.abspath(julia))} jobtop_hooks={shlex.quote(str(_HOOKS))}"
    script = re.sub(r"(?m)^jobtop_julia=.*", lambda _: paths, _STAND_IN.read_text())
    copy, content = mirror / "bin/julia", os.fsencode(script)
    if not (copy.is_file() and copy.read_bytes() == content):
        copy.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(
            dir=copy.parent, delete=False
        ) as new:  # other ranks may be running it
            new.write(content)
        os.chmod(new.name, 0o700)
        os.replace(new.name, copy)
    if shutil.which(copy) and os.pathsep not in str(copy):
        variables["PATH"] = f"{copy.parent}{os.pathsep}{variables['PATH']}"


def _add_depot(variables: dict[str, str], *, create: bool) -> None:
    """Julia runs the startup file of its first depot, so put one first whose startup file is jobtop's.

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
    mirror = _mirror("julia-depot", str(first))
    _link(mirror, {entry.name: entry for entry in first.glob("*")} | {"config": _HOOKS})
    variables["JULIA_DEPOT_PATH"] = f"{mirror}:{depots}"


def _mirror(kind: str, original: str) -> Path:
    key = zlib.crc32(os.fsencode(f"{original}:{hooks.FOLDER}"))
    mirror = platformdirs.user_cache_path("jobtop") / f"{kind}-{key:08x}"
    mirror.mkdir(mode=0o700, parents=True, exist_ok=True)
    return mirror


def _link(mirror: Path, links: Mapping[str, Path]) -> None:
    for name, target in links.items():
        with contextlib.suppress(FileExistsError):
            (mirror / name).symlink_to(target)
    for link in mirror.iterdir():
        if link.name not in links and link.is_symlink():  # Julia cannot make a folder where a dead link is
            link.unlink(missing_ok=True)


def _is_stand_in(julia: str) -> bool:
    return re.search(r"/jobtop/julia-[0-9a-f]{8}/bin/julia$", julia) is not None


def _is_julia(command: Sequence[str]) -> bool:
    return os.path.basename(command[0]) == "julia"


def _workers(command: Sequence[str]) -> int:
    options = " ".join(command).partition(".jl")[0]
    found = _is_julia(command) and re.search(r" (?:-p ?|--procs[= ])([0-9]{1,6})\b", options)
    return int(found[1]) if found else 0
