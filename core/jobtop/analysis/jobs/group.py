"""A job's members and its name."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jobtop.sample.probes import Container
from jobtop.snapshot import JobKind


class JobKey(NamedTuple):
    """The job that a process belongs in, whether or not it exists yet."""

    id: str
    kind: JobKind
    origin: float | str = ""  # tells apart two jobs that would have one id, as after a pid is reused
    name: str = ""  # if no member is to name it


@dataclass
class Group:
    """A job without its figures. It is never empty."""

    id: str
    name: str
    kind: JobKind
    user: str
    start_time: float
    key: JobKey
    uid: int
    pids: dict[int, None] = field(default_factory=dict)
    user_proven: bool = False  # its user is known from more than a tag
    folder: str | None = None
    container: Container | None = None  # its runtime's name for it
    submitter: str | None = None  # by its scheduler, since an idle allocation has only a process of root's
    id_suspected: bool = False  # only its tags say which task of an array it is
    given_gpus: tuple[str, ...] | None = None
