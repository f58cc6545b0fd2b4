"""Follows a job's open files and tasks, to warn as they near their limits and to explain its end."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from jobtop.analysis.jobs.ranks import with_rank
from jobtop.analysis.limits.count_wording import counted_things, in_use, remedy, setting
from jobtop.snapshot import Limit, Snapshot
from jobtop.text import counted
from jobtop.units import format_count_growth, format_duration, format_estimate

ENDING_SECONDS = 20  # from the error to the end of the job, which may wait for its workers
STEPS = 3  # like the last, within which a count is about to reach its limit
MIN_SHARE = 0.5  # of the limit; below it a steep step is the job starting up
WARNING_SHARE = 0.9


class Reading(NamedTuple):
    limit: Limit
    clock: float
    holder: str | None  # its name and pid


class CountHistory:
    def __init__(self) -> None:
        self._before: dict[str, Reading] = {}
        self._reached: dict[str, Reading] = {}  # by kind: the last that was at its limit, or about to be
        self.high: list[Reading] = []  # those that are rising and near their limits now

    def add(self, snapshot: Snapshot) -> None:
        before, self._before, self.high = self._before, {}, []
        for limit in reversed([limit for limit in snapshot.limits if limit.is_count]):  # the fullest last
            last = before.get(limit.name, Reading(limit, snapshot.clock, None))
            used = limit.used or 0
            step = max(used - (last.limit.used or 0), (limit.growth or 0) * (snapshot.clock - last.clock))
            holder = _holder(limit, snapshot) if limit.forecast or used >= MIN_SHARE * limit.limit else None
            reading = self._before[limit.name] = Reading(limit, snapshot.clock, holder)
            is_near = step > 0 and used >= MIN_SHARE * limit.limit and used + STEPS * step >= limit.limit
            is_full = limit.forecast and limit.forecast.latest == 0 and used >= WARNING_SHARE * limit.limit
            if is_near or is_full:
                self._reached[limit.kind] = reading
            elif (limit.refused or 0) > (last.limit.refused or 0):
                self._add_refusal(reading)
            if limit.forecast and used >= WARNING_SHARE * limit.limit:
                self.high.append(reading)

    def _add_refusal(self, reading: Reading) -> None:
        """Note a refusal that is seen when the tasks have gone again, with the reading from just before."""
        last = self._reached.get("tasks")
        if last and last.limit.name == reading.limit.name and reading.clock - last.clock < ENDING_SECONDS:
            reading = last._replace(limit=replace(last.limit, refused=reading.limit.refused))
        self._reached["tasks"] = reading

    def verdict(self, end: float) -> Iterator[str]:
        """Sentences for each limit that the job had reached, or was about to, just before `end`."""
        for reading in self._reached.values():
            if end - reading.clock <= ENDING_SECONDS:
                yield _sentence(reading, "It")
                yield remedy(reading.limit, running=False)

    def evidence(self, end: float) -> Iterator[str]:
        for reading in self._reached.values():
            ago = end - reading.clock
            yield _sentence(reading, f"{format_duration(ago)} before the end, it" if ago >= 1 else "It")
            yield f"That limit is {reading.limit.name}."


def warning(reading: Reading) -> str:
    limit = reading.limit
    parts = [f"warning: {in_use(limit)} are in use{_in(reading)}"]
    if limit.growth:
        parts.append(f"{limit.piling_up or 'they'} pile up, {format_count_growth(limit.growth)}")
    if limit.forecast and limit.forecast.seconds:
        parts.append(f"expect the limit in {format_estimate(limit.forecast.seconds)}")
    return "; ".join(parts)


def _holder(limit: Limit, snapshot: Snapshot) -> str | None:
    process = next((p for p in snapshot.processes if p.pid == limit.holder), None) if limit.holder else None
    return with_rank(f"{process.name} {process.pid}", process.rank) if process else None


def _in(reading: Reading) -> str:
    return f" in {reading.holder}" if reading.holder and reading.limit.kind == "files" else ""


def _sentence(reading: Reading, lead: str) -> str:
    limit = reading.limit
    reached = limit.refused or (limit.forecast and limit.forecast.latest == 0)
    how = "ran out of" if reached else "was about to run out of"
    figures = f"{limit.used or 0:,} of the {limit.limit:,} that {setting(limit)} allows"
    text = f"{lead} {how} {counted_things(limit)}: {figures} were in use{_in(reading)} when last seen"
    text += f", and the kernel refused {counted(limit.refused, 'more task')}." if limit.refused else "."
    if limit.piling_up:
        where = f" in {reading.holder}" if reading.holder and limit.kind == "tasks" else ""
        rate = f", {format_count_growth(limit.growth)}" if limit.growth else ""
        text += f" What piled up{where} was {limit.piling_up}{rate}."
    return text
