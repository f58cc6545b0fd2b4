"""The signs of life and of death that several formats share: a log, a pid, an open file."""

import os
import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from jobtop.metadata import files
from jobtop.metadata.format import Judgement, Log
from jobtop.metadata.look import Look
from jobtop.sample import ProcessId

LAST_LINES = 10  # wrappers print a few more after a job's own last word
START_SLACK = 2  # seconds: some file systems round their times

_END = re.compile(r"Execution status:\s*(?:FAIL|PASS)|JOB \d+ ON \S+ CANCELLED", re.IGNORECASE)
_EOF = re.compile(r"\s*(\w+ )?EOF\s*")
_PID = re.compile(r"0*[1-9][0-9]{0,8}")


class LogEnd(NamedTuple):
    stat: os.stat_result
    mark: str | None  # the words in which it says that the job ended
    evidence: str

    @property
    def modified(self) -> float:
        return self.stat.st_mtime

    @property
    def failed(self) -> bool:
        return self.mark is not None and not self.mark.upper().endswith("PASS")


def log_lines(log: Log, count: int) -> tuple[list[str], os.stat_result]:
    """The last lines that are not blank. Raises OSError or UnreadableError."""
    data, stat = files.tail(log.path, log.within)
    if log.uid not in (None, stat.st_uid):
        raise files.UnreadableError("it lies elsewhere and belongs to another user")
    backwards = filter(str.strip, reversed(data.decode("utf-8-sig", "replace").splitlines()))
    return list(islice(backwards, count))[::-1], stat


def log_end(look: Look, log: Log, name: str = "the log") -> LogEnd | str:
    """How a log ends, or why it cannot be read."""
    try:
        lines, stat = log_lines(log, LAST_LINES)
    except (OSError, files.UnreadableError) as error:
        return f"{name} cannot be read: {files.cause(error)} ({log.path})"
    lines = [line for line in lines if not _EOF.fullmatch(line)]
    # While the log still grows, lines after the mark may be those of a job that was resumed.
    last = lines[-1:] if look.is_recent(stat.st_mtime) else lines
    written = look.ago(stat.st_mtime)
    if marks := _END.findall("\n".join(last)):
        mark = " ".join(marks[-1].split())
        where = f"ends in `{mark}`" if _END.search(last[-1]) else f"has `{mark}` among its last lines"
        return LogEnd(stat, mark, f"{name} {where}, written {written}")
    return LogEnd(stat, None, f"{name} was written {written}")


def parse_pid(text: str) -> int | None:
    return int(text) if _PID.fullmatch(text) else None


def by_pid(look: Look, path: str, pid: int, written: float, host: str = "") -> Judgement:
    """What becomes of a file that names its owner's pid, and perhaps its host."""
    machine = look.machine
    if host and not machine.is_named(host):
        return Judgement("unknown", (f"pid {pid} is on {host}; run jobtop there",))
    try:
        process = machine.process(pid)
    except PermissionError:
        return Judgement("unknown", (f"pid {pid} exists, but /proc hides it from this user",))
    if process and machine.started(process) <= written + START_SLACK:
        look.deaths.saw_die(look, path, (process.id,), written)
        return Judgement("live", (f"pid {pid} ({process.name}) is running",), (process.id,))
    gone = f"pid {pid} is now {process.name}, which started after the file was written" if process else None
    gone = gone or f"pid {pid} is not running here"
    if not host and not machine.is_local(path):
        return Judgement("unknown", (f"{gone}, but {may_be_shared(look, path)}",))
    for inner in machine.in_containers(pid):
        if machine.started(inner) <= written + START_SLACK:
            return Judgement(
                "unknown", (f"{gone}, but {inner.name} ({inner.pid}) has that pid in a container",)
            )
    return Judgement("stale", (gone,), look.deaths.saw_die(look, path, (), written))


def in_use(look: Look, path: str, stat: os.stat_result, name: str = "it") -> Judgement | None:
    """`live`, if a process here has the file locked or open."""
    openers = look.machine.openers(path, stat)
    owners = tuple(process.id for process in openers)
    who = f"pid {openers[0].pid} ({openers[0].name})" if openers else "a process"
    if look.machine.lockers(stat):
        return Judgement("live", (f"{name} is locked, and {who} has it open",), owners)
    return Judgement("live", (f"{who} has {name} open",), owners) if openers else None


def may_be_shared(look: Look, path: str) -> str:
    return f"other machines may share this file system ({look.machine.file_system(path)})"


def pids(processes: Iterable[ProcessId]) -> str:
    """`pid 12`, `pid 12 and 3 more`."""
    first, *rest = sorted(process.pid for process in processes)
    return f"pid {first} and {len(rest)} more" if rest else f"pid {first}"
