"""Arithmetic on cgroup paths such as `/slurm/uid_1000/job_7`."""

import functools
from collections.abc import Iterable


@functools.lru_cache(maxsize=4096)
def lineage(path: str) -> tuple[str, ...]:
    """The cgroup and its ancestors, nearest first."""
    parts = path.rstrip("/").split("/")
    return tuple("/".join(parts[:depth]) or "/" for depth in range(len(parts), 0, -1))


def is_within(path: str | None, ancestor: str) -> bool:
    """Whether the cgroup is `ancestor` or lies below it."""
    return path is not None and ancestor in lineage(path)


def with_ancestors(paths: Iterable[str]) -> set[str]:
    return {above for path in paths for above in lineage(path)}
