"""Finds the processes that may be running a store's runs. No store records a pid, so it errs toward more."""

import contextlib
import os
import re
import stat
from bisect import bisect_right
from collections import Counter
from functools import cached_property

from jobtop.metadata import files, liveness, locks, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.process_index import Python
from jobtop.metadata.stores import database, journal, recognition, schemas
from jobtop.metadata.stores.run import Run
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.descriptors import open_files

SLACK = 0.02  # seconds: a start time is rounded to a clock tick
_WRITABLE = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) rw", re.MULTILINE)


class _Maps:
    """What a process's memory map says of it."""

    def __init__(self, text: bytes) -> None:
        self.numpy = b"/numpy" in text  # Optuna imports it
        self.sqlalchemy = b"/sqlalchemy/" in text
        self._edges = [int(edge, 16) for span in _WRITABLE.findall(text) for edge in span]

    def has(self, thread: int | None) -> bool:
        """Whether a thread's id, which is a random address, lies in its memory."""
        return thread is not None and bisect_right(self._edges, thread) % 2 == 1


class Suspects:
    def __init__(self, context: ScanContext, path: str, runs: list[Run], format: str) -> None:
        self._context, self._index = context, context.index
        self._path, self._stat = path, os.stat(path)
        self._runs, self._format, self._is_database = runs, format, format != journal.FORMAT
        self._resumable = format == schemas.MLFLOW.format
        self._maps: dict[int, _Maps | None] = {}
        self._others: dict[int, bool] = {}

    def of(self, run: Run) -> tuple[ProcessId, ...]:
        """The processes here that may be running it."""
        found = [p for p in self._writers if not self._is_server(p) and self._may_write(p, run)]
        found += [python.process for python in self._bystanders if self._fits(python, run)]
        return tuple(process.id for process in found)

    @cached_property
    def elsewhere(self) -> str | None:
        """Why a run may be alive where jobtop cannot see it."""
        index, found = self._index, self._stat
        if not index.is_local(self._path):
            return liveness.may_be_shared(self._context, self._path)
        if servers := [process.id for process in self._writers if self._is_server(process)]:
            return f"a server ({liveness.pids(servers)}) has the store open, and its clients may be anywhere"
        if self._is_database and not self._openers:
            with database.guarded(self._path):
                is_open = locks.is_open(self._path)
            if is_open is not None:
                return "a process that jobtop cannot see has the store open" if is_open else None
        if owners.may_be_outside(self._context, self._path, found):
            return "it may run outside this container"
        shared = found.st_mode & stat.S_IWOTH or (
            found.st_mode & stat.S_IWGRP and found.st_gid != found.st_uid
        )
        if os.geteuid() != 0 and (shared or found.st_uid != os.geteuid()):
            return "another user may write to the store, and jobtop cannot inspect their processes"
        return None

    def _may_write(self, process: ProcessSample, run: Run) -> bool:
        """Whether a process that has the store open may do so for this run.

        One that has no run of its own may have resumed any, which leaves no trace until it logs. A newer run
        of the same script proves nothing, because its process may have died.
        """
        if (scripts := self._occupied.get(process.pid)) is None:
            return True
        python, named = self._python_of[process.pid], run.script.endswith(".py") and not run.nested
        another_script = named and any(scripts) and not _runs_script(python, run.script)
        return self._may_have_taken(process, run) and not another_script

    @cached_property
    def _occupied(self) -> dict[int, set[str]]:
        """The scripts of the runs that may be each writer's own, or those of the process that forked it."""
        found: dict[int, set[str]] = {}
        claims: dict[str, list[int]] = {}  # by script, how many runs each process may have begun
        for process in sorted(self._writers, key=lambda process: process.start_time):
            if python := self._python_of.get(process.pid):
                began = self._index.started(process) - SLACK
                later = Counter(run.script for run in self._runs if run.started >= began and not run.nested)
                scripts = {script for script in later if not script or _runs_script(python, script)}
                if process.ppid in found and self._python_of[process.ppid].arguments == python.arguments:
                    scripts |= found[process.ppid]
                else:
                    for script in scripts:
                        claims.setdefault(script, []).append(later[script])
                if scripts:
                    found[process.pid] = scripts
        if not self._resumable:
            return found
        # With too few runs to go round, one of them has none, and nothing says which.
        short = {s for s, counts in claims.items() if any(n <= i for i, n in enumerate(sorted(counts)))}
        return {pid: scripts for pid, scripts in found.items() if scripts.isdisjoint(short)}

    def _fits(self, python: Python, run: Run) -> bool:
        """Whether a process may run it without keeping the store open."""
        pid = python.id.pid
        if run.script:
            fits = _runs_script(python, run.script)
        elif (maps := self._maps_of(pid)) is None:
            return True
        elif self._is_database:
            fits = maps.sqlalchemy
        elif maps.has(run.thread):
            return True
        else:
            # The thread that asked for a trial may have ended, or handed it to another process.
            idle = files.is_inside(self._path, python.folder) and pid not in self._workers
            return maps.numpy and (idle or not run.thread) and self._began_by(python.process, run)
        return fits and self._may_have_taken(python.process, run) and not self._uses_another_store(pid)

    @cached_property
    def _workers(self) -> set[int]:
        """The pids that have the thread of one of a journal's trials."""
        threads = {run.thread for run in self._runs}
        each = ((pid, self._maps_of(pid)) for pid in self._python_of)
        return {pid for pid, maps in each if maps and any(map(maps.has, threads))}

    def _uses_another_store(self, pid: int) -> bool:
        if pid not in self._others:
            paths = (path for path in self._written_by(pid) or () if self._index.is_local(path))
            self._others[pid] = self._format in map(recognition.format_of, paths)
        return self._others[pid]

    def _may_have_taken(self, process: ProcessSample, run: Run) -> bool:
        """Whether it may have begun the run, or resumed it later."""
        return self._resumable or self._began_by(process, run)

    def _began_by(self, process: ProcessSample, run: Run) -> bool:
        return self._index.earliest_start(process) <= run.active + SLACK

    def _is_server(self, process: ProcessSample) -> bool:
        return process.pid in self._servers

    @cached_property
    def _servers(self) -> set[int]:
        """The pids of MLflow's server and Optuna's dashboard, which hold the store for others."""
        found = set()
        for process in self._writers:
            python = self._python_of.get(process.pid)
            words = {os.path.basename(word) for word in python.arguments[:3]} if python else set()
            if (
                "optuna-dashboard" in words
                or ("mlflow" in words and words & {"server", "ui"})
                or self._index.variable(process.pid, "_MLFLOW_SERVER_FILE_STORE")
            ):
                found.add(process.pid)
        return found

    @cached_property
    def _python_of(self) -> dict[int, Python]:
        return {python.id.pid: python for python in self._index.pythons}

    @cached_property
    def _bystanders(self) -> list[Python]:
        """The Python processes that may write to the store, and do not have it open."""
        writers, anyone = {process.pid for process in self._writers}, self._stat.st_mode & 0o022
        allowed = (p for p in self._index.pythons if anyone or p.uid in (0, self._stat.st_uid))
        return [python for python in allowed if python.id.pid not in writers]

    @cached_property
    def _openers(self) -> list[ProcessSample]:
        return self._index.openers(self._path, self._stat) if self._is_database else []

    @cached_property
    def _writers(self) -> list[ProcessSample]:
        """The processes that have a database open for writing. A journal is open only for a moment."""
        name = os.path.basename(self._path)
        each = ((process, self._written_by(process.pid)) for process in self._openers)
        return [process for process, paths in each if paths is None or name in map(os.path.basename, paths)]

    def _written_by(self, pid: int) -> list[str] | None:
        """The files that a process has open for reading and writing, as SQLite opens them."""
        found = []
        try:
            for link, path in open_files(self._index.procfs, pid):
                with contextlib.suppress(FileNotFoundError):
                    if path.startswith("/") and os.lstat(link).st_mode & 0o600 == 0o600:
                        found.append(path)
        except OSError:
            return None
        return found

    def _maps_of(self, pid: int) -> _Maps | None:
        if pid not in self._maps:
            try:
                with open(f"{self._index.procfs.root}/{pid}/maps", "rb") as maps:
                    self._maps[pid] = _Maps(maps.read())
            except OSError as error:
                self._maps[pid] = None if isinstance(error, PermissionError) else _Maps(b"")
        return self._maps[pid]


def _runs_script(python: Python, script: str) -> bool:
    names = map(os.path.basename, python.arguments)
    return os.path.basename(script) in names or python.may_run_as_module(script)
