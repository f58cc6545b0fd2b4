"""Runs jobtop's code inside a running Python, for the actions that need to. Only an action may use it.

An action's plan holds a `Route` from `planning.plan_route`, and applying it opens a `session.Session`.
"""

from msgspec import Struct

from jobtop.sample.process import ProcessId


class Route(Struct, frozen=True):
    """How jobtop would reach one Python process."""

    process: ProcessId
    name: str
    late: bool  # it has no hook yet, so jobtop would first install one
    how: str  # the same, in words
    warning: str | None = None  # how that could harm the process; someone must accept it first
