"""The signs of life and of death that several formats share: how a log ends, and how a pid is written."""

import os
import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from jobtop.metadata import files
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Log
from jobtop.sample.process import ProcessId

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


def log_end(context: ScanContext, log: Log, name: str = "the log") -> LogEnd | str:
    """How a log ends, or why it cannot be read."""
    try:
        lines, stat = log_lines(log, LAST_LINES)
    except (OSError, files.UnreadableError) as error:
        return f"{name} cannot be read: {files.cause(error)} ({log.path})"
    lines = [line for line in lines if not _EOF.fullmatch(line)]
    # While the log still grows, lines after the mark may be those of a job that was resumed.
    last = lines if context.has_stopped(stat.st_mtime) else lines[-1:]
    written = context.ago(stat.st_mtime)
    if marks := _END.findall("\n".join(last)):
        mark = " ".join(marks[-1].split())
        where = f"ends in `{mark}`" if _END.search(last[-1]) else f"has `{mark}` among its last lines"
        return LogEnd(stat, mark, f"{name} {where}, written {written}")
    return LogEnd(stat, None, f"{name} was written {written}")


def parse_pid(text: str) -> int | None:
    return int(text) if _PID.fullmatch(text) else None


def may_be_shared(context: ScanContext, path: str) -> str:
    return f"other machines may share this file system ({context.index.file_system(path)})"


def pids(processes: Iterable[ProcessId]) -> str:
    """Some pids in words: `pid 12`, or `pid 12 and 3 more`."""
    first, *rest = sorted(process.pid for process in processes)
    return f"pid {first} and {len(rest)} more" if rest else f"pid {first}"
