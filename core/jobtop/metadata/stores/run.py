"""One unfinished run of a store, and what a reset writes for it."""

from collections.abc import Mapping
from typing import NamedTuple

Values = Mapping[str, str | int | None]


class Run(NamedTuple):
    key: str | int  # its primary key
    name: str  # for a person, such as `trial 3 of study "s"`
    started: float
    active: float  # the last time that the store holds for it
    old: Values
    new: Values
    script: str = ""
    nested: bool = False  # it is a run within a run, whose process may be running both
    thread: int | None = None  # the address of the thread that runs it
    heartbeat: bool = False  # `active` is a heartbeat
    bound: bool = False  # it ends with its process, whereas others may be handed from process to process
    served: bool = False  # its artifacts go to a server, so its process may be anywhere
