"""Reads more about one process than a tick can afford. Each part may be denied, or may hang."""

import os
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from jobtop.background import in_time
from jobtop.errors import BadInputError
from jobtop.masking import mask_text
from jobtop.on_request import Details, Interpreter
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.descriptors import open_files
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.linux.syscalls import kernel_function
from jobtop.sources.process.interpreter import interpreter_of
from jobtop.sources.process.launch import read_launch
from jobtop.sources.process.stacks import read_stacks

T = TypeVar("T")

READ_SECONDS = 2
MAX_FILES = 500
DENIED = "only its owner and root may read this"


def read_details(process: ProcessId, proc: str = "/proc") -> Details:
    procfs = Procfs(proc)
    found = procfs.current(process)
    if not found:
        raise BadInputError(f"pid {process.pid} has ended")
    if found.state == "zombie":
        why = "a zombie has already ended, and holds nothing"
        return Details(process, unknown=dict.fromkeys(("folder", "open_files"), why))
    unknown: dict[str, str] = {}

    def read(field: str, reader: Callable[[], T]) -> T | None:
        try:
            return in_time(READ_SECONDS, reader)
        except OSError as error:
            unknown[field] = DENIED if isinstance(error, PermissionError) else "it could not be read in time"
            return None

    launched = read("cgroup", lambda: _launched(procfs, process.pid)) or found
    interpreter = read("interpreter", lambda: interpreter_of(procfs, launched))
    folder = read("folder", lambda: mask_text(procfs.link(process.pid, "cwd")))
    python, denied = interpreter and interpreter.runtime == "Python", unknown.get("folder") == DENIED
    if interpreter and denied:  # as are the files that tell of its environment, and its memory
        unknown.update(dict.fromkeys(("interpreter", "stack") if python else ("interpreter",), DENIED))
    details = Details(
        process,
        folder=folder,
        interpreter=interpreter,
        launcher=read("launcher", lambda: _launcher(procfs, found, interpreter)) if interpreter else None,
        cgroup=launched.launch.cgroup,
        threads=found.threads,
        open_files=read("open_files", lambda: _open_files(procfs, process.pid)),
        waits_on=read("waits_on", lambda: _waits_on(procfs, found)),
        stack=_python_stack(process, unknown) if python and not denied else None,
    )
    if not procfs.current(process):  # all of that may be about the pid's next owner
        raise BadInputError(f"pid {process.pid} has ended")
    return replace(details, unknown=unknown)


def _launched(procfs: Procfs, pid: int) -> ProcessSample:
    process = procfs.stat(pid)
    return replace(process, launch=read_launch(procfs, process))


def _launcher(
    procfs: Procfs, process: ProcessSample, own: Interpreter | None
) -> tuple[int, Interpreter] | None:
    for pid in procfs.ancestry(process.ppid):
        ancestor = _launched(procfs, pid)
        if pid == 1 and ancestor.session != process.session:  # it may only have adopted it
            break
        interpreter = interpreter_of(procfs, ancestor)
        if interpreter and interpreter != own:
            return pid, interpreter
    return None


def _open_files(procfs: Procfs, pid: int) -> tuple[str, ...]:
    paths = dict.fromkeys(path for _, path in open_files(procfs, pid) if path.startswith("/"))
    return tuple(map(mask_text, list(paths)[:MAX_FILES]))  # wget names a file for its URL, query and all


def _waits_on(procfs: Procfs, process: ProcessSample) -> str | None:
    if process.state not in {"sleeping", "disk-wait"}:
        return None
    if not (function := kernel_function(procfs, process.pid, process.pid)):
        return None
    meanings = {
        "futex": "a lock or another thread",
        "do_wait": "a child to end",
        "pipe": "a pipe",
        "nanosleep": "a timer",
        "poll": "input on one of its descriptors",
        "select": "input on one of its descriptors",
        "tty": "its terminal",
        "unix_stream": "a local socket",
        "sk_wait": "the network",
        "accept": "a connection",
        "nfs": "an NFS server",
        "rpc_": "an NFS server",
        "request_wait_answer": "a FUSE file system",
        "folio_wait": "a disk",
        "lock_inode": "a file lock",
    }
    meaning = next((meaning for part, meaning in meanings.items() if part in function), None)
    return f"{meaning} ({function})" if meaning else f"the kernel's {function}"


def _python_stack(process: ProcessId, unknown: dict[str, str]) -> str | None:
    [read] = read_stacks([process], 0, looks=1)
    if read.reason:
        unknown["stack"] = read.reason
    lines = []
    for thread in read.threads:
        lines += [f"Thread {thread.name}".rstrip()]
        lines += [f"    {it.function} ({os.path.basename(it.file)}:{it.line})" for it in thread.frames]
    return "\n".join(lines) or None
