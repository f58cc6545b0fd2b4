"""The order of the jobs, and of the processes in the flat list."""

import math
from collections.abc import Mapping
from itertools import filterfalse

from jobtop.snapshot import Job, Process, held_by
from jobtop_tui.drawing.stable_sort import StableSorter
from jobtop_tui.drawing.view import View


class RowOrder:
    """Sorts by the chosen column, or else by urgency and then memory, without jitter."""

    def __init__(self) -> None:
        self._job_memory, self._job_oom = StableSorter[str](), StableSorter[str]()
        self._memory, self._oom = StableSorter[int](), StableSorter[int]()

    def jobs(self, jobs: list[Job], view: View, flagged: set[str | None], idle: set[str]) -> list[Job]:
        if column := view.sort:
            return sorted(jobs, key=lambda j: column.order(column.of_job(j)), reverse=view.reverse)
        memory = self._job_memory.update({job.id: held_by(job) for job in jobs})
        oom_seconds = self._job_oom.update({j.id: j.oom_seconds for j in jobs if j.oom_seconds is not None})
        return sorted(
            jobs,
            key=lambda j: (
                j.id not in flagged,
                oom_seconds.get(j.id, math.inf),
                j.id in idle,
                j.kind == "system",
                -memory[j.id],
                j.id,
            ),
            reverse=view.reverse,
        )

    def processes(
        self, listed: list[Process], view: View, flagged: set[int], by_pid: Mapping[int, Process]
    ) -> list[Process]:
        if column := view.sort:
            return sorted(listed, key=lambda p: column.order(column.of_process(p)), reverse=view.reverse)
        memory = self._memory.update({p.pid: held_by(p) for p in listed})
        oom_seconds = self._oom.update({p.pid: p.oom_seconds for p in listed if p.oom_seconds is not None})
        pids = sorted(sorted(memory), key=memory.__getitem__, reverse=True)
        urgent = flagged | oom_seconds.keys()
        first = sorted(filter(urgent.__contains__, pids), key=lambda pid: oom_seconds.get(pid, math.inf))
        ordered = list(map(by_pid.__getitem__, (*first, *filterfalse(urgent.__contains__, pids))))
        return ordered[::-1] if view.reverse else ordered
