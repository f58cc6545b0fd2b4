"""The memory limit that a job is about to run under, read before it starts."""

import contextlib
import math
import os
import resource
from collections.abc import Callable
from pathlib import Path

from jobtop.sources.linux.cgroups import Cgroups, membership
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import MIB

OWN_SIZE = 64 * MIB  # more than jobtop ever holds
LOWEST_SCORE = -999  # one less, and a cgroup that only jobtop is left in would hang
_OOM_ADJUST = Path("/proc/self/oom_score_adj")  # in thousandths of the limit


class MemoryLimit:
    def __init__(self, given: int | None) -> None:
        cgroups, path = Cgroups(), membership(Procfs(), os.getpid())[0]
        self.cgroup = cgroups.read(path, swap=False) if path else None  # a job may die before any sample
        self.usage = cgroups.usage(path) if path else None
        self._enforced, self._v1 = cgroups.lowest_limit(os.getpid()), cgroups.version == 1
        limits = [given, self._enforced]
        if "SLURM_JOB_ID" in os.environ:  # where Slurm has no cgroups, it states the allocation here
            limits.append(resource.getrlimit(resource.RLIMIT_RSS)[0])
        self.limit = min((limit for limit in limits if limit and limit > 0), default=None)

    def seen_by_jvm(self, sees_parents: bool) -> int | None:
        """The limit that a JVM finds unaided. Cgroup v1 tells every JVM of a parent's limit."""
        if sees_parents or self._v1:
            return self._enforced
        return self.cgroup.limit if self.cgroup else None

    def rank_below_job(self) -> Callable[[], None]:
        """Make the OOM killer choose the job before jobtop, though one that fills a tmpfs is smaller.

        Returns a function that the job must call before its exec.
        """
        theirs = int(_OOM_ADJUST.read_text())
        margin = math.ceil(1000 * OWN_SIZE / self._enforced) if self._enforced else 0
        # Anyone may raise a score, but that tells against the job when the host runs out. So it comes last.
        theirs = max(theirs, _lower_own_score(theirs) + margin)

        def in_job() -> None:
            with contextlib.suppress(OSError):
                _OOM_ADJUST.write_text(str(min(theirs, 1000)))

        return in_job


def _lower_own_score(score: int) -> int:
    """Lower jobtop's score as far as it may go. The floor is the last that a privileged process set."""
    refused, attempt = LOWEST_SCORE - 1, LOWEST_SCORE
    while score - refused > 1:
        try:
            _OOM_ADJUST.write_text(str(attempt))
            score = attempt
        except OSError:
            refused = attempt
        attempt = (score + refused) // 2
    return score
