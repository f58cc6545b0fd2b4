"""Compares the counts, and finds the names that grow."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import astuple, replace

from jobtop.actions.heap.in_job.tree import ITEMS
from jobtop.actions.heap.readings import Amounts, Count, Row
from jobtop.actions.heap.trends import Process, rises
from jobtop.units import KIB, MIB

MIN_GROWTH = 100 * KIB  # a healthy job's lists of losses and times stay far below it
MIN_RATE = KIB  # however long the census watches
LARGE = 8 * MIB  # growth of this much must show in the whole process, or it has only moved between names


class Name(NamedTuple):
    kind: str  # of its variable
    scope: str
    file: str
    library: bool
    path: tuple[str, ...]

    def __str__(self) -> str:
        path = "".join(self.path)
        if self.kind == "unnamed":
            return f"{self.path[0]} objects"
        return f"{self.scope}.{path}" if self.kind == "global" and self.scope != "__main__" else path

    def cut(self, length: int) -> "Name":
        return self._replace(path=self.path[:length])


@dataclass
class Growing:
    """A name that grew, in bytes a second."""

    name: Name
    rate: float
    gpu_rate: float
    rows: list[Row]  # at each count; of its items, if it is their number that grows
    by_count: bool
    rises: int
    seconds: float

    @property
    def both(self) -> float:
        return self.rate + self.gpu_rate

    @property
    def graph(self) -> bool:
        """Whether it has more and more of an autograd graph."""
        return self.rows[-1].total.graph > self.rows[0].total.graph or self.rows[-1].endless

    @property
    def opaque(self) -> bool:
        """Whether most of the items that it gains are, or have, objects that do not tell their size."""
        first, last = self.rows[0], self.rows[-1]
        return first.total.opaque > 0 and last.total.opaque - first.total.opaque >= max(
            2, (last.count - first.count) / 2
        )

    @property
    def matters(self) -> bool:
        return self.both * self.seconds >= MIN_GROWTH and self.both >= MIN_RATE


def growing(counts: list[Count], process: Process) -> list[Growing]:
    """The names that grew and never shrank, the fastest first, each as short as explains its growth."""
    tables = [_table(count) for count in counts]
    found: dict[Name, Growing] = {}
    covered: set[Name] = set()
    for name in sorted({name for table in tables for name in table}, key=lambda name: len(name.path)):
        if any(name.cut(length) in covered for length in range(1, len(name.path))):
            continue
        # The first count has every library, and so may share things out between them differently.
        taken = range(1 if name.library and len(counts) > 3 else 0, len(counts))
        rows = [tables[at].get(name) or Row(name.path) for at in taken]
        seconds = counts[taken[-1]].time - counts[taken[0]].time
        if (each := _growth(name, rows, seconds)) and _is_credible(each, process):
            if each.by_count:
                covered.add(name)
            if before := found.get(each.name):  # a collection's own table grows with its items
                each.rate += before.rate
            found[each.name] = each
    return sorted(found.values(), key=lambda each: -each.both)


def _table(count: Count) -> dict[Name, Row]:
    rows: dict[Name, list[Row]] = defaultdict(list)
    for variable in count.variables:
        for row in variable.rows:
            rows[Name(variable.kind, variable.scope, variable.file, variable.library, row.path)].append(row)
    return {name: _merged(same) for name, same in rows.items()}


def _merged(rows: list[Row]) -> Row:
    """One row for a variable that several threads have."""
    if len(rows) == 1:
        return rows[0]

    def total(amounts: Iterator[Amounts]) -> Amounts:
        return Amounts(*map(sum, zip(*map(astuple, amounts), strict=True)))

    return replace(
        rows[0],
        count=sum(row.count for row in rows),
        own=total(row.own for row in rows),
        total=total(row.total for row in rows),
        counted=all(row.counted for row in rows),
        measured=all(row.measured for row in rows),
    )


def _growth(name: Name, rows: list[Row], seconds: float) -> Growing | None:
    first, last = rows[0], rows[-1]
    if (times := rises([row.count for row in rows])) and last.count > 1:
        if all(row.measured for row in rows):
            size, gpu = last.total.size - first.total.size, last.total.gpu - first.total.gpu
        else:  # the error of a sampled total can be far more than a few seconds add to it
            share = (last.count - first.count) / sum(row.count for row in rows)
            size, gpu = (share * sum(getattr(row.total, part) for row in rows) for part in ("size", "gpu"))
        holder = name.cut(len(name.path) - 1) if name.path[1:] and name.path[-1] == ITEMS else name
        return Growing(holder, max(size, 0) / seconds, max(gpu, 0) / seconds, rows, True, times, seconds)
    if all(row.endless for row in rows):
        return Growing(name, 0, 0, rows, False, len(rows) - 1, seconds)
    if times := rises([row.own.size + row.own.gpu for row in rows]):
        size, gpu = last.own.size - first.own.size, last.own.gpu - first.own.gpu
        return Growing(name, max(size, 0) / seconds, max(gpu, 0) / seconds, rows, False, times, seconds)
    return None


def _is_credible(each: Growing, process: Process) -> bool:
    """Whether it is more than chance, such as a temporary that was a little further on at each count."""
    exact = all(row.count and (row.counted if each.by_count else row.measured) for row in each.rows)
    if exact and not each.name.library and each.both * each.seconds < LARGE:
        return True
    if each.rises > 1 and not all(row.count for row in each.rows):  # it comes and goes, like a temporary
        return process.steady_rate + process.gpu.steady_rate >= each.both / 4
    return process.bears_out(each.rate, each.gpu_rate) and (exact or each.rises < 2 or _grows(process))


def _grows(process: Process) -> bool:
    return any(each.never_fell for each in (process.resident, process.in_use, process.objects, process.gpu))
