"""Counts tasks, which are processes and threads, against pids.max and against RLIMIT_NPROC."""

import contextlib
import math
import os
from collections import Counter
from collections.abc import Collection

from jobtop.cgroup_paths import lineage, with_ancestors
from jobtop.sample.probes import MIN_COUNT_LIMIT, Count
from jobtop.sample.process import ProcessSample
from jobtop.sources.linux.cgroups import PidsController
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.counts.shortlist import Shortlist

MAX_CGROUPS = MAX_USERS = 8
LIMITS_SECONDS = 30  # between reads of the same pids.max, unless its count matters
OTHERS_SECONDS = 10  # between counts of a user's tasks outside the attached tree
OVERSHOOT = 1.1  # a user with more tasks than this times a process's limit starts them elsewhere


class CgroupTasks:
    def __init__(self, procfs: Procfs, attached: bool) -> None:
        self._proc = procfs.root
        self._controller: PidsController | None = None
        self.shortlist: Shortlist[str] = Shortlist(MAX_CGROUPS, attached)
        self._limits: dict[str, tuple[float, int | None]] = {}  # with when each was read

    def read(
        self, now: float, processes: Collection[ProcessSample], ran: Collection[ProcessSample] | None
    ) -> list[Count]:
        pids = self._controller = self._controller or PidsController(self._proc)
        shortlist = self.shortlist
        due = shortlist.rising(now) if ran is None else shortlist.chosen
        for path in due:
            self._limits.pop(path, None)
        for path in {*due, *_cgroups_over(ran or ())}:
            limit = self._limit(pids, path, now)
            # One that is no lower than a limit above it can never be reached first.
            binds = limit and all(
                limit < (self._limit(pids, up, now) or math.inf) for up in lineage(path)[1:]
            )
            if limit and binds and (used := pids.current(path)) is not None:
                shortlist.note(path, Count(used, limit, cgroup=path, refused=pids.refused(path)), now)
            else:
                shortlist.forget(path)
        if ran is not None:
            known = _cgroups_over(processes) | set(shortlist.chosen)  # an emptied one may tell why
            self._limits = {path: read for path, read in self._limits.items() if path in known}
            shortlist.choose(known, now)
        return shortlist.counts()

    def _limit(self, pids: PidsController, path: str, now: float) -> int | None:
        if path not in self._limits or now - self._limits[path][0] >= LIMITS_SECONDS:
            self._limits[path] = now, pids.limit(path)
        return self._limits[path][1]


def _cgroups_over(processes: Collection[ProcessSample]) -> set[str]:
    return with_ancestors(filter(None, {process.launch.pids_cgroup for process in processes}))


class UserTasks:
    """The kernel holds all of a user's tasks against the limit of the process that starts one more."""

    def __init__(self, procfs: Procfs, attached: bool) -> None:
        self._procfs, self._attached = procfs, attached
        self.shortlist: Shortlist[int] = Shortlist(MAX_USERS, attached)
        self._others: Counter[int] = Counter()
        self._others_due = 0.0

    def read(
        self, now: float, processes: Collection[ProcessSample], ran: Collection[ProcessSample] | None
    ) -> list[Count]:
        if ran is None and not self.shortlist.rising(now):
            return self.shortlist.counts()
        used: dict[int, int] = {}
        limits: dict[int, set[int]] = {}
        for process in [process for process in processes if process.uid]:  # the limit does not bind root
            used[process.uid] = used.get(process.uid, 0) + process.threads
            if (limit := process.launch.task_limit or 0) >= MIN_COUNT_LIMIT:
                limits.setdefault(process.uid, set()).add(limit)
        if self._attached and limits and now >= self._others_due:
            self._others, self._others_due = self._outside(processes), now + OTHERS_SECONDS
        for uid, all_limits in limits.items():
            total = used[uid] + self._others[uid]
            if binding := [limit for limit in all_limits if self._attached or total <= OVERSHOOT * limit]:
                self.shortlist.note(uid, Count(total, min(binding), uid=uid), now)
            else:
                self.shortlist.forget(uid)
        self.shortlist.choose(limits, now)
        return self.shortlist.counts()

    def _outside(self, tree: Collection[ProcessSample]) -> Counter[int]:
        """Each user's tasks outside the tree. A `task` folder has two links, and one more for each thread."""
        tasks: Counter[int] = Counter()
        with contextlib.suppress(OSError):
            for pid in self._procfs.pids() - {process.pid for process in tree}:
                with contextlib.suppress(OSError):
                    found = os.stat(f"{self._procfs.root}/{pid}/task")
                    tasks[found.st_uid] += max(1, found.st_nlink - 2)
        return tasks
