"""Ends the workers that a job has left behind, and leaves alone what still has work to do."""

import time
from collections import Counter
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from jobtop.config import Config
from jobtop.errors import BadInputError, RefusedError
from jobtop.run.supervisor import Supervisor
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.text import counted

LINGER = 1.0  # seconds after a crash in which a worker or a resource tracker ends by itself
GRACE = 5.0  # well within the 30 s that Slurm and Kubernetes allow the whole job after their SIGTERM
DRAIN = 2.0  # seconds that a reader of a crashed job's output gets, to show that it works on
ROUNDS = 3  # a daemon that forks as it is ended leaves a new orphan
POLL = 0.05
MAX_NAMES, MAX_PIDS = 4, 8


def handle(supervisor: Supervisor, config: Config, *, clean_up: bool, succeeded: bool) -> list[str]:
    """Find the leftovers and, with `clean_up`, end them. Returns lines that say what became of them."""
    deadline = time.monotonic() + LINGER
    while clean_up and not succeeded and supervisor.orphans() and time.monotonic() < deadline:
        time.sleep(POLL)
    if not supervisor.orphans():
        return []
    from jobtop.run.leftover_kinds import LeftoverKinds

    lines: list[str] = []
    if clean_up and succeeded:
        lines += _end(LeftoverKinds(supervisor).proven_orphans(), config, tree=True)
    elif clean_up:
        lines += _after_crash(supervisor, config)
    if left := LeftoverKinds(supervisor).without_trackers():
        pids = {process.pid for process in left}
        tops = ", ".join([str(process.pid) for process in left if process.ppid not in pids][:MAX_PIDS])
        lines.append(f"left running: {_described([process.name for process in left])}, under pid {tops}")
    return lines


def _after_crash(supervisor: Supervisor, config: Config) -> Iterator[str]:
    """End the workers, then the idle readers: a reader finishes only when no writer is left."""
    from jobtop.run.leftover_kinds import LeftoverKinds

    for _ in range(ROUNDS):
        kinds = LeftoverKinds(supervisor)
        kept = kinds.daemons() | kinds.readers()
        if not (workers := kinds.others(kept)):
            break
        yield from (lines := _end(workers, config, tree=not kept))
        if len(lines) > 1:  # some survived, and another round would only wait for them again
            return
    for _ in range(ROUNDS):
        kinds, deadline = LeftoverKinds(supervisor), time.monotonic() + DRAIN
        if not (readers := kinds.readers() - kinds.daemons()):
            return
        while kinds.any_alive(readers) and time.monotonic() < deadline:
            time.sleep(POLL)
        kinds = LeftoverKinds(supervisor)
        yield from (lines := _end(kinds.others(kinds.daemons() | kinds.useful_readers()), config, tree=False))
        if len(lines) != 1:
            return


def _end(processes: Collection[ProcessSample], config: Config, *, tree: bool) -> list[str]:
    if not processes:
        return []
    from jobtop.actions.gate import Gate
    from jobtop.actions.kill import KillRequest

    gate = Gate(replace(config, read_only=False))  # its own children are run's to look after
    targets: tuple[ProcessId, ...] = tuple(process.id for process in processes)
    try:
        plan = gate.plan(KillRequest(targets, tree=tree, grace=GRACE))
        outcome = gate.apply(plan)
    except BadInputError:  # they have ended
        return []
    except RefusedError as refusal:
        return ["leftovers could not be ended:", str(refusal)]
    ended = f"cleaned up {_described([target.name for target in plan.targets])}: {outcome.summary()}"
    return [ended, *map(str, (*outcome.survivors, *outcome.spared)[:MAX_PIDS])]


def _described(names: list[str]) -> str:
    counts = Counter(names)
    kinds = ", ".join(name if n == 1 else f"{n} {name}" for name, n in counts.most_common(MAX_NAMES))
    return f"{counted(len(names), 'leftover process')} ({kinds}{', ...' * (len(counts) > MAX_NAMES)})"
