"""Identifies a process's interpreter from paths and files alone. Asking it would run untrusted code."""

import os
import re

from jobtop.on_request import Interpreter
from jobtop.sample.process import ProcessSample
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process import info
from jobtop.sources.process.versions import java_version, julia_version, small_file

_PYTHON = re.compile(r"(?:python|pypy)(\d+\.\d+)?[\dmt]?")
_VENV_VERSION = re.compile(r"^version(?:_info)?\s*=\s*(\d+\.\d+(?:\.\d+)?)", re.MULTILINE)


def interpreter_of(procfs: Procfs, process: ProcessSample) -> Interpreter | None:
    """The interpreter that a process runs, or None if jobtop knows none. This may block on a file system."""
    command, executable = process.launch.command, process.launch.executable
    path = (executable or (command[0] if command else "")).removesuffix(" (deleted)")
    name = os.path.basename(path)
    # Paths are the process's own, and it may be in a container.
    root = f"{procfs.root}/{process.pid}/root"
    home = os.path.dirname(os.path.dirname(path))
    if python := _PYTHON.fullmatch(name):
        venv = os.path.dirname(os.path.dirname(_as_started(procfs, process) or path))
        if settings := small_file(f"{root}{venv}/pyvenv.cfg"):
            stated = _VENV_VERSION.search(settings)
            # The file is written once, and the interpreter that it links to may have been replaced since.
            agrees = stated and f"{stated[1]}.".startswith(f"{python[1]}." if python[1] else "")
            return Interpreter(path, "Python", stated[1] if stated and agrees else python[1], venv, "venv")
        runtime, version = "Python", python[1]
    elif name == "julia":
        runtime, version = "Julia", julia_version(f"{root}{home}")
    elif name == "java":
        runtime, version = "Java", java_version(f"{root}{home}")
    else:
        return None
    if home and os.path.isdir(f"{root}{home}/conda-meta"):
        return Interpreter(path, runtime, version, home, "conda")
    return Interpreter(path, runtime, version)


def _as_started(procfs: Procfs, process: ProcessSample) -> str | None:
    """The path by which Python was run. A virtual environment's `python` is a link, so `exe` hides it."""
    first = process.launch.command[0] if process.launch.command else ""
    if os.path.isabs(first):
        return first
    try:
        on_path = info.environment(process.pid).get("PATH", "").split(":")
        for folder in [info.working_folder(process.pid)] if "/" in first else on_path:
            path = os.path.normpath(os.path.join(folder, first))
            if os.path.lexists(f"{procfs.root}/{process.pid}/root{path}"):
                return path
    except OSError:
        return None
    return None
