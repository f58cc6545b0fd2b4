"""The few lines with which a run ends."""

import os
from collections.abc import Iterator, Sequence

from jobtop.run.watch import Watch
from jobtop.text import counted, signal_name
from jobtop.units import format_duration, format_size

MISSED = 2  # RSS counts mapped files too, so only this many times the sampled peak proves a higher one


def lines(
    command: Sequence[str],
    status: int,
    seconds: float,
    watch: Watch,
    limit: int | None,
    largest: int | None,
    leftovers: list[str] | None,
) -> list[str]:
    """`leftovers` is None if they could not be looked for."""
    facts = [] if watch.told_ending else [f"{_ending(command, status)} after {format_duration(seconds)}"]
    facts += [*_memory(watch.peak, largest, limit), *_collections(watch, seconds)]
    if leftovers == []:
        facts.append("no leftovers")
    return [*(["; ".join(facts)] if facts else []), *(leftovers or ())]


def _ending(command: Sequence[str], status: int) -> str:
    name, code = os.path.basename(command[0]), os.waitstatus_to_exitcode(status)
    if code >= 0:
        return f"{name} exited with code {code}"
    return f"{name} was killed by {signal_name(-code)}"


def _memory(peak: int, largest: int | None, limit: int | None) -> Iterator[str]:
    """Samples miss a brief peak. The kernel keeps one, but only of a single process's RSS."""
    against = f" of its {format_size(limit)} limit" if limit else ""
    if largest and largest > MISSED * peak:
        yield f"peak RSS {format_size(largest)}{against}"
    elif peak:
        yield f"peak {format_size(peak)}{against}"


def _collections(watch: Watch, seconds: float) -> Iterator[str]:
    if auto := watch.auto_gc:
        count = counted(auto.collections, "collection")
        cost = f" freed {format_size(auto.freed)} in {100 * auto.seconds / seconds:.1f}% of its time"
        yield count + (cost if auto.collections else "")
