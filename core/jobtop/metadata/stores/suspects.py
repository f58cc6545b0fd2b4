"""Finds the processes that may be running a store's runs. No store records a pid, so it errs toward more."""

import contextlib
import os
import re
import stat
from functools import cached_property

from jobtop.metadata import files, liveness, locks, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.process_index import Python
from jobtop.metadata.stores import database
from jobtop.metadata.stores.run import Run
from jobtop.sample import ProcessId, ProcessSample
from jobtop.sources.linux.descriptors import open_files

SLACK = 0.02  # seconds: a start time is rounded to a clock tick
_WRITABLE = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) rw", re.MULTILINE)


class Suspects:
    def __init__(self, context: ScanContext, path: str, runs: list[Run], is_database: bool) -> None:
        self._context, self._index = context, context.index
        self._path, self._stat = path, os.stat(path)
        self._runs, self._is_database = runs, is_database
        self._maps: dict[int, bytes | None] = {}

    def of(self, run: Run) -> tuple[ProcessId, ...]:
        """The processes here that may be running it."""
        found = [p for p in self._writers if not self._is_server(p) and self._may_write(p, run)]
        found += [p.process for p in self._pythons if self._began_by(p.process, run) and self._fits(p, run)]
        return tuple(dict.fromkeys(process.id for process in found))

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

        One that has no run of its own may have resumed any, which leaves no trace until it logs.
        """
        python = self._python_of.get(process.pid)
        another_script = bool(run.script and python and not _runs_script(python, run.script))
        if self._began_by(process, run) and not another_script:
            return True
        return process.pid not in self._occupied

    @cached_property
    def _occupied(self) -> set[int]:
        """The writers that have a run of their own, and their forks."""
        found: set[int] = set()
        for process in sorted(self._writers, key=lambda process: process.start_time):
            python, began = self._python_of.get(process.pid), self._index.started(process) - SLACK
            own = (
                run.started >= began and (not run.script or _runs_script(python, run.script))
                for run in self._runs
                if python
            )
            if process.ppid in found or any(own):
                found.add(process.pid)
        return found

    def _fits(self, python: Python, run: Run) -> bool:
        """Whether a process may run it without keeping the store open."""
        if run.script:
            return _runs_script(python, run.script)
        if self._is_server(python.process):
            return False
        if (maps := self._maps_of(python.id.pid)) is None:
            return True
        if run.thread:
            spans = _WRITABLE.findall(maps)
            return any(int(start, 16) <= run.thread < int(end, 16) for start, end in spans)
        if not self._is_database:
            return b"/numpy" in maps  # Optuna imports it
        return b"/sqlalchemy/" in maps or (b"/numpy" in maps and files.is_inside(self._path, python.folder))

    def _began_by(self, process: ProcessSample, run: Run) -> bool:
        # A thread's address needs no help from a time, whose zone older versions of Optuna leave out.
        return bool(run.thread) or self._index.earliest_start(process) <= run.active + SLACK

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
    def _pythons(self) -> list[Python]:
        return self._index.pythons

    @cached_property
    def _python_of(self) -> dict[int, Python]:
        return {python.id.pid: python for python in self._pythons}

    @cached_property
    def _openers(self) -> list[ProcessSample]:
        return self._index.openers(self._path, self._stat)

    @cached_property
    def _writers(self) -> list[ProcessSample]:
        """The processes that have a database open for writing. A journal is open only for a moment."""
        return [process for process in self._openers if self._is_database and self._writes(process)]

    def _writes(self, process: ProcessSample) -> bool:
        name = os.path.basename(self._path)
        with contextlib.suppress(OSError):
            links = open_files(self._index.procfs, process.pid)
            return any(
                os.lstat(at).st_mode & stat.S_IWUSR for at, to in links if os.path.basename(to) == name
            )
        return True

    def _maps_of(self, pid: int) -> bytes | None:
        if pid not in self._maps:
            try:
                with open(f"{self._index.procfs.root}/{pid}/maps", "rb") as maps:
                    self._maps[pid] = maps.read()
            except OSError as error:
                self._maps[pid] = None if isinstance(error, PermissionError) else b""
        return self._maps[pid]


def _runs_script(python: Python | None, script: str) -> bool:
    if python is None:
        return False
    name = os.path.basename(script)
    return any(os.path.basename(word) == name for word in python.arguments) or python.may_run_as_module(
        script
    )
