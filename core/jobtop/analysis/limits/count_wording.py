"""The phrases about open files and tasks that a finding, a warning and a verdict share."""

from jobtop.snapshot import Limit


def counted_things(limit: Limit) -> str:
    return "open files" if limit.kind == "files" else "processes and threads"


def setting(limit: Limit) -> str:
    """What sets the limit, as people know it."""
    if limit.kind == "files":
        return "ulimit -n"
    return "pids.max" if limit.name.startswith("pids.max") else "ulimit -u"


def in_use(limit: Limit) -> str:
    """A phrase such as `950 of the 1,024 open files that ulimit -n allows`."""
    return f"{limit.used or 0:,} of the {limit.limit:,} {counted_things(limit)} that {setting(limit)} allows"


def remedy(limit: Limit, running: bool = True) -> str:
    if limit.kind == "tasks":
        end = "Wait for children that have ended" if limit.piling_up == "zombies" else "End or reuse them"
        if setting(limit) == "ulimit -u":
            return f"{end}, or raise `ulimit -u`, which counts all of this user's threads on the machine."
        return f"{end}, or raise pids.max: TasksMax, --pids-limit or the kubelet's podPidsLimit sets it."
    close = "Close what it no longer needs."
    if "/dev/shm such as torch_" in (limit.piling_up or ""):
        close = "Each tensor from a DataLoader worker holds a descriptor, so clone those that you keep."
    if not (limit.hard_limit and limit.hard_limit > limit.limit):
        return f"{close} Only root can raise this limit."
    if not running:
        return f"{close} `ulimit -n {limit.hard_limit}` raises the limit."
    raised = f"prlimit --pid {limit.holder} --nofile={limit.hard_limit}"
    return f"{close} `{raised}` raises the limit while it runs, and `ulimit -n` before it starts."
