"""The other ways in which people write a pod, a container or a unit."""

import re
from collections.abc import Callable, Iterable

from jobtop.snapshot import Job

_USER_UNIT = re.compile(r"^service:user@\d+/")
_FULL_ID = re.compile(r"(?<![0-9a-f])([0-9a-f]{12})[0-9a-f]{52}$")


def without_manager(job: str) -> str:
    """A job's id, less the part that says whose systemd runs its unit."""
    return _USER_UNIT.sub("service:", job)


def called(jobs: Iterable[Job], given: str, by_name: bool, caller: Callable[[], str]) -> list[Job]:
    """The jobs that go by `given` in their own tools or, if `by_name`, in jobtop.

    Among users' units of one name, it is the caller's if there is one.
    """
    short = _FULL_ID.sub(r"\1", given)
    found = [job for job in jobs if short in _aliases(job) or (by_name and job.name == given)]
    if len(found) > 1 and all(_USER_UNIT.match(job.id) for job in found):
        user = caller()
        return [job for job in found if job.user == user] or found
    return found


def _aliases(job: Job) -> list[str]:
    prefix, _, rest = job.id.partition(":")
    if job.kind == "service":
        names = [job.name, f"{job.name}.service"]
    elif job.kind == "pod":
        names = [rest, *([job.name, f"{job.namespace}/{job.name}"] if job.namespace else [])]
    elif job.kind == "container":
        names = [rest, job.name]
    else:
        return []
    # An epilog gives a bare number, which must never find a container of that name.
    bare = [name for name in names if not re.fullmatch(r"[\d_+]{1,11}|[a-z]+:.*", name)]
    return [*bare, *(f"{prefix}:{name}" for name in names)]
