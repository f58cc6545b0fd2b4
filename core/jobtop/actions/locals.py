"""Reads the local variables of Python processes. It runs nothing in them, but values can be private."""

from typing import ClassVar

from msgspec import Struct

from jobtop.actions.base import Outcome, Plan, Request
from jobtop.background import in_parallel
from jobtop.config import Config
from jobtop.errors import RefusedError
from jobtop.sample.process import ProcessId
from jobtop.sample.stacks import Frame, Local
from jobtop.text import counted

WARNING = "Values can be private. Secrets are masked where their name or their shape gives them away."


class Target(Struct, frozen=True):
    process: ProcessId


class ProcessLocals(Struct, frozen=True):
    process: ProcessId
    variables: tuple[Local, ...] = ()
    reason: str | None = None  # why they could not be read
    skips: tuple[Frame, ...] = ()  # each `continue` that leads past a line that its main thread is at


class LocalsOutcome(Outcome, frozen=True):
    processes: tuple[ProcessLocals, ...]

    def summary(self) -> str:
        read = sum(not process.reason for process in self.processes)
        return f"read the local variables of {counted(read, 'process')}"

    def for_log(self) -> object:
        return {"processes": [{"process": it.process, "reason": it.reason} for it in self.processes]}


class LocalsPlan(Plan[LocalsOutcome], frozen=True):
    action: ClassVar[str] = "locals"

    targets: tuple[Target, ...]

    def apply(self, config: Config) -> LocalsOutcome:
        from jobtop.actions.heap.lines import Source
        from jobtop.sources.process.py_spy import StackError
        from jobtop.sources.process.stacks import dumps_at_once
        from jobtop.sources.process.variables import read_locals

        def read(target: Target) -> ProcessLocals:
            try:
                variables, frames = read_locals(target.process)
            except StackError as error:
                return ProcessLocals(target.process, reason=str(error))
            skips = [
                Frame(frame.file, line, frame.function)
                for frame in set(frames)
                for line in Source(target.process, (frame.file,)).skips(frame.file, frame.line)
            ]
            return ProcessLocals(target.process, variables, skips=tuple(skips))

        results = tuple(in_parallel(read, self.targets, dumps_at_once()))
        if results and all(result.reason for result in results):
            raise RefusedError(f"no variables of pid {results[0].process.pid}: {results[0].reason}")
        return LocalsOutcome(results)


class LocalsRequest(Request[LocalsPlan], frozen=True):
    action: ClassVar[str] = "locals"

    processes: tuple[ProcessId, ...]

    def plan(self, config: Config) -> LocalsPlan:
        if not self.processes:
            raise RefusedError("there is no Python process whose variables could be read")
        return LocalsPlan(tuple(map(Target, self.processes)))
