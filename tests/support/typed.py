"""Made-up processes, each from the line that would have started it."""

from msgspec.structs import replace

from tests.support.samples import process

ROOT = {"uid": 0, "user": "root"}


def started(pid, parent, line, **fields):
    """Given a parent rather than its pid, it inherits the parent's session and process group."""
    command = tuple(line.split())
    inherited = {"session": pid, "group": pid}
    if not isinstance(parent, int):
        parent, inherited = parent.pid, {"session": parent.session, "group": parent.group}
    name = command[0].rpartition("/")[2].strip("-:")[:15]
    made = process(pid, parent, **{"name": name, "stack": pid} | inherited | fields)
    return replace(made, launch=replace(made.launch, command=command, executable=command[0]))


INIT = started(1, 0, "/sbin/init", **ROOT)
STEP = started(5, 1, "slurmstepd: [7.0]", **ROOT)
