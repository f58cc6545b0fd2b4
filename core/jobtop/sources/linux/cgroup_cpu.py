"""Reads a cgroup's CPU time and the CPUs that it may use, on cgroup v1 or v2."""

import re

from jobtop.cgroup_paths import is_within
from jobtop.sources.linux.mounts import read_mounts
from jobtop.sources.linux.procfs import read_file

NANOSECOND, MICROSECOND = 1e-9, 1e-6


class CgroupCpu:
    """Each method takes the cgroup's path in each hierarchy, by controller. That of v2 is under ""."""

    def __init__(self, proc: str = "/proc") -> None:
        self._mounts = [mount for mount in read_mounts(proc) if mount.kind in {"cgroup", "cgroup2"}]

    def seconds(self, paths: dict[str, str]) -> float | None:
        """The CPU time of all processes that have ever been in it."""
        if (usage := self._read(paths, "cpuacct", "cpuacct.usage")).isdecimal():
            return int(usage) * NANOSECOND
        found = re.search(r"\busage_usec ([0-9]+)", self._read(paths, "", "cpu.stat"))
        return int(found[1]) * MICROSECOND if found else None

    def quota(self, paths: dict[str, str]) -> float | None:
        """The CPUs' worth of time to which it is held."""
        v1 = (self._read(paths, "cpu", f"cpu.cfs_{name}_us") for name in ("quota", "period"))
        found = re.fullmatch(r"([0-9]+) ([1-9][0-9]*)", self._read(paths, "", "cpu.max") or " ".join(v1))
        return int(found[1]) / int(found[2]) if found else None

    def cpus(self, paths: dict[str, str]) -> int | None:
        """The number of CPUs in its own cpuset."""
        return (
            count_listed(self._read(paths, "cpuset", "cpuset.cpus") or self._read(paths, "", "cpuset.cpus"))
            or None
        )

    def _read(self, paths: dict[str, str], controller: str, name: str) -> str:
        path = paths.get(controller)
        for mount in self._mounts:
            fits = (
                mount.kind == "cgroup" and controller in mount.options
                if controller
                else mount.kind == "cgroup2"
            )
            if path and fits and is_within(path, mount.root) and "/../" not in f"{path}/":
                try:
                    return read_file(f"{mount.point}/{path[len(mount.root) :]}/{name}").decode().strip()
                except OSError:
                    continue
        return ""


def count_listed(ranges: str) -> int:
    """How many numbers a list such as `0-3,8` names."""
    pairs = re.findall(r"([0-9]+)(?:-([0-9]+))?", ranges)
    return sum(int(last or first) - int(first) + 1 for first, last in pairs)
