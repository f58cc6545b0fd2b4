"""Ends what a job has left running."""

import time
from collections import Counter

from msgspec.structs import replace

from jobtop.config import Config
from jobtop.errors import BadInputError, RefusedError
from jobtop.run.supervisor import Supervisor
from jobtop.text import counted

LINGER = 1.0  # seconds in which a `tee` or a resource tracker finishes by itself
GRACE = 5.0  # well within the 30 s that Slurm and Kubernetes allow the whole job after their SIGTERM
ROUNDS = 3  # a daemon that forks as it is ended leaves a new orphan


def deal_with(supervisor: Supervisor, config: Config, *, clean_up: bool) -> list[str]:
    """Lines that say what was left and what became of it."""
    deadline = time.monotonic() + LINGER
    while clean_up and supervisor.orphans() and time.monotonic() < deadline:
        time.sleep(0.05)
    lines: list[str] = []
    for _ in range(ROUNDS):
        if not (orphans := supervisor.orphans()):
            break
        from jobtop.actions.gate import Gate
        from jobtop.actions.kill import KillRequest

        gate = Gate(replace(config, read_only=False))  # its own children are run's to look after
        try:
            plan = gate.plan(KillRequest(tuple(orphans), grace=GRACE))
            names = Counter(target.name for target in plan.targets)
            kinds = ", ".join(name if n == 1 else f"{n} {name}" for name, n in names.most_common(4))
            left = f"{counted(len(plan.targets), 'leftover process')} ({kinds}{', ...' * (len(names) > 4)})"
            if not clean_up:
                return [f"left running: {left}, under pid {', '.join(str(each.pid) for each in orphans[:8])}"]
            outcome = gate.apply(plan)
        except BadInputError:  # they have ended
            continue
        except RefusedError as refusal:
            return [*lines, f"leftovers are still running: {refusal}"]
        lines.append(f"cleaned up {left}: {outcome.summary()}")
        if remaining := (*outcome.survivors, *outcome.spared):
            return [*lines, *map(str, remaining[:8])]
    return lines
