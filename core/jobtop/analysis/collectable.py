"""Says which processes `gc` may be offered for."""

import re

from jobtop.analysis.jobs.programs import Program
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import Sample

_OTHER_RUNTIMES = re.compile(r"(^|/)(java|julia)[^/]*$")


class Collectable:
    """Goes by a check of the process where the sample has one, and otherwise by its runtime."""

    def __init__(self) -> None:
        self._checked: dict[ProcessId, bool] = {}

    def update(self, sample: Sample) -> set[int]:
        """Returns the pids whose answer may have changed."""
        before, self._checked = self._checked, dict(sample.traces.gc_checks or ())
        return {process.pid for process, _ in before.items() ^ self._checked.items()}

    def includes(self, process: ProcessSample, program: Program) -> bool:
        if self._checked and (works := self._checked.get(process.id)) is not None:
            return works and process.state != "zombie"
        if not program.collects or process.state == "zombie":
            return False
        return program.python or bool(_OTHER_RUNTIMES.search(process.launch.executable or process.name))
