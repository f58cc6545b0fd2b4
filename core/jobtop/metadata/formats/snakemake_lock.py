"""A lock in `.snakemake/locks`, which lists the input or output files of a run.

It names no process, and nobody keeps it open. But Snakemake keeps its log open for as long as it runs, and
the log names the host. After a kill, every later run that needs those files fails with LockException.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

from jobtop.metadata import files, liveness, locks, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Edit, Format, Judgement, Log, Reading
from jobtop.sample.process import ProcessSample
from jobtop.sources.linux.descriptors import WRITE, is_open_for, open_files
from jobtop.units import KIB

HEAD = 4 * KIB  # of a log, which names the host in its first lines
MAX_NAMED = 3
ADVICE = "Jobs that Snakemake started, here or on a cluster, may still be writing its output files."

_NAME = re.compile(r"(\d+)\.(input|output)\.lock")
_LOG = re.compile(r"(\d{4}-\d\d-\d\dT\d{6})[.\d]*\.snakemake\.log")
_HOST = re.compile(rb"^ *[Hh]ost: (\S+)$", re.MULTILINE)
# The words of a shell command: those in quotes, and the bare ones.
_WORDS = re.compile(r"'([^']+)'"), re.compile(r'"([^"]+)"'), re.compile(r"[^\s;&|<>()'\"=,`]+")


class RunLog(NamedTuple):
    path: str
    stat: os.stat_result
    began: float  # by its name, which is in its writer's time zone


def read(path: str, context: ScanContext) -> Reading | None:
    folder, name = os.path.split(path)
    if not (match := _NAME.fullmatch(name)):
        return None
    with files.pinned(path, folder) as pin:
        stat = files.regular(pin)
    logs = _logs(f"{os.path.dirname(folder)}/log")
    written = stat.st_mtime
    # Runs on other files can overlap, so more than one log may span the moment.
    own = [log for log in logs if log.began - liveness.START_SLACK <= written <= _last_line(log)]
    judgement = _judge_running(path, written, logs, context) or _judge_unused(path, stat, own, context)
    other = f"{folder}/{match[1]}.{'input' if match[2] == 'output' else 'output'}.lock"
    advice = (ADVICE, *[f"Snakemake may also need a reset of {other}."] * os.path.lexists(other))
    log = Log(own[-1].path, os.path.dirname(own[-1].path)) if own else None
    return Reading(judgement, (Edit(path, None),), log, advice)


def _judge_running(path: str, written: float, logs: list[RunLog], context: ScanContext) -> Judgement | None:
    """The judgement if a process here may be the run that wrote the lock, or else None."""
    index, workdir = context.index, path.rsplit("/", 3)[0]
    found: dict[int, ProcessSample] = {p.pid: p for log in logs for p in index.writers(log.path, log.stat)}
    if not owners.started_by(context, list(found.values()), written)[0]:  # its log may have been deleted
        for python in index.pythons:
            names = (python.process.name, *map(os.path.basename, python.arguments[:2]))
            if python.folder == workdir and "snakemake" in names:
                found[python.process.pid] = python.process
    surely, perhaps = owners.started_by(context, list(found.values()), written)
    if surely:
        context.owners.saw_die(context, path, surely, written)
        return Judgement(
            "live", (f"Snakemake runs here as {owners.with_state(found[surely[0].pid])}",), surely
        )
    if perhaps:
        doubt = "it seems to have started after the lock was written, but a clock may have stepped"
        return Judgement("unknown", (f"Snakemake runs here as {liveness.pids(perhaps)}; {doubt}",))
    return None


def _judge_unused(path: str, stat: os.stat_result, logs: list[RunLog], context: ScanContext) -> Judgement:
    index, gone = context.index, "the Snakemake that wrote it is not running here"
    hosts = [_host(log) for log in logs]
    if elsewhere := [host for host in hosts if host and not index.is_named(host)]:
        return Judgement("unknown", (f"its log says that Snakemake ran on {elsewhere[0]}; run jobtop there",))
    if not (index.is_local(path) or (hosts and all(map(index.is_unique_name, hosts)))):
        return Judgement("unknown", (f"{gone}, but {liveness.may_be_shared(context, path)}",))
    if doubt := _may_be_hidden(path, stat, logs, context):
        return Judgement("unknown", (f"{gone}, but {doubt}",))
    if jobs := _jobs_left(path, stat.st_mtime, context):
        who = ", ".join(map(owners.with_state, jobs[:MAX_NAMED]))
        return Judgement(
            "unknown", (f"{gone}, but its jobs may not have ended; its files are used by {who}",)
        )
    dead = context.owners.saw_die(context, path, (), stat.st_mtime)
    return Judgement("stale", (gone, f"it was written {context.ago(stat.st_mtime)}"), dead)


def _jobs_left(path: str, written: float, context: ScanContext) -> list[ProcessSample]:
    """The later processes in the working folder that name or write a file which the lock lists."""
    index, workdir = context.index, path.rsplit("/", 3)[0]
    users: dict[str, list[ProcessSample]] = {}
    for process, folder in index.working_in(workdir):
        if index.started(process) >= written - liveness.START_SLACK:
            used = {PurePath(os.path.normpath(os.path.join(folder, n))) for n in _used_by(process, context)}
            for name in {
                str(each) for file in used for each in (file, *file.parents)
            }:  # it may list a folder
                users.setdefault(name, []).append(process)
    if not users:
        return []
    found: dict[int, ProcessSample] = {}
    with files.pinned(path, os.path.dirname(path)) as pin, open(pin, "rb") as lines:
        for line in filter(None, (line.rstrip(b"\n") for line in lines)):
            listed = os.path.normpath(os.path.join(workdir, os.fsdecode(line)))
            names = (listed,) if "\0" in listed else (listed, os.path.realpath(listed))
            found |= {process.pid: process for name in names for process in users.get(name, ())}
    return list(found.values())


def _used_by(process: ProcessSample, context: ScanContext) -> Iterator[str]:
    """What may be a file's name in its arguments, and the files that it has open for writing."""
    for argument in context.index.arguments(process.pid):
        yield argument
        for pattern in _WORDS:
            yield from pattern.findall(argument)
    with contextlib.suppress(OSError):
        for link, path in open_files(context.index.procfs, process.pid):
            if path.startswith("/") and is_open_for(link, WRITE):
                yield path


def _may_be_hidden(path: str, stat: os.stat_result, logs: list[RunLog], context: ScanContext) -> str | None:
    """Why the run may be alive where jobtop cannot see it, or None if it cannot be."""
    index = context.index
    if os.geteuid() == 0 and not index.is_contained:
        return None
    # The kernel cannot tell a hidden writer from a reader in sight, such as `tail -f`.
    answers = {None if index.openers(log.path, log.stat) else locks.is_open(log.path) for log in logs}
    if True in answers:
        return "a process that jobtop cannot inspect has its log open"
    if answers == {False} and index.is_local(path):
        return None
    if os.geteuid() not in (0, stat.st_uid):
        return "it belongs to another user, whose open files jobtop may not see"
    if owners.may_be_outside(context, path, stat):
        return "it may run outside this container; run jobtop on the host"
    return None


def _logs(folder: str) -> list[RunLog]:
    found = []
    with contextlib.suppress(FileNotFoundError):
        for name in sorted(os.listdir(folder)):
            with contextlib.suppress(FileNotFoundError, ValueError):
                if match := _LOG.fullmatch(name):
                    began = datetime.strptime(match[1], "%Y-%m-%dT%H%M%S").astimezone().timestamp()
                    found.append(RunLog(f"{folder}/{name}", os.lstat(f"{folder}/{name}"), began))
    return found


def _last_line(log: RunLog) -> float:
    return log.stat.st_mtime + liveness.START_SLACK


def _host(log: RunLog) -> str:
    """The host that a log names. Older versions and quiet runs name none."""
    with contextlib.suppress(OSError, files.UnreadableError), files.pinned(log.path, log.path) as pin:
        files.regular(pin)
        with open(pin, "rb") as stream:
            if match := _HOST.search(stream.read(HEAD)):
                return match[1].decode(errors="replace")
    return ""


FORMAT = Format("snakemake-lock", ".snakemake/locks/*.lock", read)
