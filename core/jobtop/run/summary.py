"""The few lines with which a run ends."""

import os
from collections.abc import Iterator, Sequence

from jobtop.run.watch import Watch
from jobtop.text import counted, signal_name
from jobtop.units import format_duration, format_size


def lines(
    command: Sequence[str],
    status: int,
    seconds: float,
    watch: Watch,
    limit: int | None,
    largest: int,
    leftovers: list[str] | None,
) -> list[str]:
    """`leftovers` is None if they could not be looked for."""
    facts = [] if watch.told_ending else [f"{_ending(command, status)} after {format_duration(seconds)}"]
    facts += [*_memory(watch, largest, limit), *_collections(watch, seconds)]
    if leftovers == []:
        facts.append("no leftovers")
    return [*(["; ".join(facts)] if facts else []), *(leftovers or ())]


def _ending(command: Sequence[str], status: int) -> str:
    name, code = os.path.basename(command[0]), os.waitstatus_to_exitcode(status)
    if code >= 0:
        return f"{name} exited with code {code}"
    return f"{name} was killed by {signal_name(-code)}"


def _memory(watch: Watch, largest: int, limit: int | None) -> Iterator[str]:
    """Of a job that was over before jobtop had looked, only the RSS of its largest process is known."""
    against = f" of its {format_size(limit)} limit" if limit else ""
    if not watch.final_peak and largest > watch.peak:
        yield f"peak RSS {format_size(largest)}{against}"
    elif watch.peak:
        yield f"peak {format_size(watch.peak)}{against}"


def _collections(watch: Watch, seconds: float) -> Iterator[str]:
    if auto := watch.auto_gc:
        count = counted(auto.collections, "collection")
        cost = f" freed {format_size(auto.freed)} in {100 * auto.seconds / seconds:.1f}% of its time"
        yield count + (cost if auto.collections else "")
