"""Tells a tick in which only the usage of some cgroups changed from one that may have moved their limits."""

from operator import attrgetter

from jobtop.sample.tick import CgroupSample, Sample

_setting = attrgetter("path", "limit", "high", "swap", "swap_limit", "combined_limit", "oom_kills")


class CgroupChanges:
    def __init__(self) -> None:
        self.by_path: dict[str, CgroupSample] = {}
        self._cgroups: tuple[CgroupSample, ...] = ()
        self._context: object = None
        self._throttling: list[str] = []

    def in_usage(self, sample: Sample, context: object) -> list[CgroupSample] | None:
        """The cgroups whose usage may have changed, or None if anything else did, such as `context`."""
        before, self._cgroups = self._cgroups, sample.cgroups
        is_same = (context := (context, sample.host.swap_free)) == self._context
        if is_same and len(before) == len(sample.cgroups):
            pairs = zip(before, sample.cgroups, strict=True)
            changed = [(old, new) for old, new in pairs if old is not new and old != new]
            if all(_setting(old) == _setting(new) for old, new in changed):
                now = {new.path: new for _, new in changed}
                self.by_path |= now
                # Throttling ends with time alone.
                return list(({path: self.by_path[path] for path in self._throttling} | now).values())
        self._context = context
        self.by_path.clear()
        self.by_path |= {cgroup.path: cgroup for cgroup in sample.cgroups}
        self._throttling = [cgroup.path for cgroup in sample.cgroups if cgroup.high is not None]
        return None
