"""Places an OOM kill in a cgroup that was removed before its counter could be read again.

Slurm and container runtimes remove a cgroup as soon as its last process dies, and on cgroup v1 no ancestor
counts the kill. Only the host's counter is left to show it.
"""

from jobtop.cgroup_paths import is_within, lineage
from jobtop.sample.tick import CgroupSample, Sample

FULL_SHARE = 0.9  # of its limit, after two more steps like its last
MAX_SECONDS = 10  # between samples; with more, a kill and a removal can meet by chance


class RemovedCgroups:
    def __init__(self) -> None:
        self._samples: list[Sample] = []

    def killed_in(self, sample: Sample) -> list[str]:
        """The cgroups that were full, and went just as the host counted a kill that no cgroup shows."""
        self._samples = [*self._samples[-2:], sample]
        if len(self._samples) < 3 or not sample.log_closed:
            return []
        last = self._samples[1]
        if sample.host.oom_kills == last.host.oom_kills or sample.clock - last.clock > MAX_SECONDS:
            return []
        earlier, before, now = ({c.path: c for c in each.cgroups} for each in self._samples)
        # Over two samples, since a cgroup's counter is read later than the host's.
        shown = sum(
            (c.oom_kills or 0) - ((earlier.get(path) or before.get(path) or c).oom_kills or 0)
            for path, c in (before | now).items()
        )
        unexplained = (sample.host.oom_kills or 0) - (last.host.oom_kills or 0) - shown
        removed = before.keys() - now.keys()
        leaves = removed - {above for path in removed for above in lineage(path)[1:]}
        by_limit: dict[str, list[str]] = {}
        for leaf in sorted(leaves):
            full = [path for path in lineage(leaf) if _was_full(before.get(path), earlier.get(path))]
            if full:
                by_limit.setdefault(full[-1], []).append(leaf)
        # Nothing tells which of several tasks was the victim, or which of too many cgroups had it.
        return [_common(paths) for paths in by_limit.values()] if len(by_limit) <= unexplained else []


def _was_full(last: CgroupSample | None, earlier: CgroupSample | None) -> bool:
    if not (last and last.limit and last.held):
        return False
    step = max(0, last.held - ((earlier.held or 0) if earlier else 0))
    return last.held + 2 * step >= FULL_SHARE * last.limit


def _common(paths: list[str]) -> str:
    return next(above for above in lineage(paths[0]) if all(is_within(path, above) for path in paths))
