"""The summary that `jobtop run` prints when its job has ended."""

import os
from collections.abc import Iterator, Sequence

from jobtop.postmortem.client_names import is_client
from jobtop.run.watch import Watch
from jobtop.text import counted, signal_name
from jobtop.units import format_duration, format_size

BRIEF_SECONDS = 1  # a shorter job may have been sampled only while it started or exited


def lines(
    command: Sequence[str],
    status: int,
    seconds: float,
    watch: Watch,
    limit: int | None,
    largest: int,
    leftovers: list[str] | None,
) -> list[str]:
    """The summary's lines. `leftovers` is None if the search for them failed."""
    facts = watch.reporter.post_mortem if watch.reporter else None
    reported = watch.reporter is not None and watch.reporter.reported_ending
    clients = facts.tracker.clients if facts else None
    parts = [] if reported else [f"{_ending(command, status)} after {format_duration(seconds)}"]
    if facts and clients and clients.saw_their_work:  # which ran under a limit of its own
        series = facts.limit if facts.limit and facts.limit.limit.kind != "host" else None
        parts += _memory(watch, 0, series.limit.limit if series else None)
    elif not (clients and clients.saw_nothing) and not is_client(os.path.basename(command[0]), command, True):
        parts += _memory(watch, largest, limit) if largest or seconds >= BRIEF_SECONDS else ()
    parts += _collections(watch, seconds)
    unseen = clients.sentences() if clients and not reported else ()
    if leftovers == []:
        parts.append("no leftovers")
    return [*(["; ".join(parts)] if parts else []), *unseen, *(leftovers or ())]


def _ending(command: Sequence[str], status: int) -> str:
    name, code = os.path.basename(command[0]), os.waitstatus_to_exitcode(status)
    if code >= 0:
        return f"{name} exited with code {code}"
    return f"{name} was killed by {signal_name(-code)}"


def _memory(watch: Watch, largest: int, limit: int | None) -> Iterator[str]:
    """The peak memory. If the job ended before any sample, only its largest process's RSS is known."""
    against = f" of its {format_size(limit)} limit" if limit else ""
    if not (watch.reporter and watch.reporter.final_peak) and largest > watch.peak:
        yield f"peak RSS {format_size(largest)}{against}"
    elif watch.peak:
        yield f"peak {format_size(watch.peak)}{against}"


def _collections(watch: Watch, seconds: float) -> Iterator[str]:
    if auto := watch.auto_gc:
        count = counted(auto.collections, "collection")
        cost = f" freed {format_size(auto.freed)} in {100 * auto.seconds / seconds:.1f}% of its time"
        yield count + (cost if auto.collections else "")
