"""Finds the processes that differ from one snapshot to the next."""

from collections.abc import Sequence

from jobtop.snapshot import Process


def update_processes(
    known: dict[int, Process], processes: Sequence[Process]
) -> tuple[list[Process], list[Process | None], list[Process]]:
    """Bring `known`, which maps pids to processes, up to date with the processes of a newer snapshot.

    Returns the new or changed processes, what `known` had before for each of their pids, and the processes
    whose pids are gone. It compares by identity, so a process that has not changed costs one lookup.
    """
    before = known.get
    changed = [process for process in processes if before(process.pid) is not process]
    replaced = [before(process.pid) for process in changed]
    for process in changed:
        known[process.pid] = process
    gone = known.keys() - [process.pid for process in processes] if len(known) > len(processes) else ()
    return changed, replaced, [known.pop(pid) for pid in gone]
