"""Decides why a process grows, from its readings."""

from itertools import pairwise

from jobtop.actions.heap.growth import LARGE, Growing, Name, growing
from jobtop.actions.heap.outcome import Cause
from jobtop.actions.heap.readings import Readings, Row
from jobtop.actions.heap.trends import Process, rises
from jobtop.units import KIB, MIB

ENOUGH = (
    0.12  # of the process's growth, for a cause to be named. Sizes are floors, and allocators add to them
)
MIN_GARBAGE = 2 * MIB
MIN_IDLE = 32 * MIB  # free memory in the heap, for it to be called fragmented
YOUNG = 5  # a name that holds no more than this many times what it gained may be part of a cycle


class Verdict:
    def __init__(self, readings: Readings) -> None:
        self.readings, self.process = readings, Process(readings)
        self.growth = self.process.steady_rate + self.process.gpu.steady_rate
        self.inferred: Growing | None = None
        found = growing(readings.counts, self.process)
        self.once = [
            each
            for each in found
            if each.rises == 1 and each.both * each.seconds >= MIB and each.name.kind != "unnamed"
        ]
        self.garbage_rate = self._rate_of_garbage()
        self.holders = self._choose([each for each in found if each.rises > 1])
        self.cause = self._cause()

    @property
    def in_doubt(self) -> bool:
        """Whether a later count could settle it."""
        return self.cause == "unknown" and bool(self.once or self.holders)

    def explains(self, rate: float) -> bool:
        return rate > 0 and rate >= ENOUGH * self.growth

    def _choose(self, found: list[Growing]) -> list[Growing]:
        named = [each for each in found if each.name.kind != "unnamed"]
        explained = sum(each.both for each in named) + self.garbage_rate
        if explained < self.growth / 2:
            if not self.explains(explained) and not any(each.graph for each in named):
                named += filter(self._is_unnamed_holder, found)
            if self.process.exit_handlers.steady and not self.explains(explained):
                named = [self._exit_handlers()]
            self._infer(named)
        return sorted((each for each in named if each.matters), key=lambda each: -each.both)

    def _is_unnamed_holder(self, each: Growing) -> bool:
        """Objects that were made during a count have no name yet either, so these need more proof."""
        process = self.process
        in_use = process.in_use.steady or process.objects.steady or process.gpu.steady
        always = each.rises == len(each.rows) - 1
        return each.name.kind == "unnamed" and in_use and always and each.both >= self.growth / 3

    def _exit_handlers(self) -> Growing:
        name = Name("global", "__main__", "", True, ("atexit",))
        rows = [
            Row(("atexit", ""), gap.totals[-1].exit_handlers, kind="function") for gap in self.readings.gaps
        ]
        return Growing(name, self.process.steady_rate, 0, rows, True, len(rows), self.readings.seconds)

    def _infer(self, found: list[Growing]) -> None:
        """Give the growth that has no name to the name whose true size cannot be read, if there is one."""
        rate = self.process.steady_rate - sum(each.rate for each in found)
        gpu_rate = self.process.gpu.steady_rate - sum(each.gpu_rate for each in found)
        suspects = [each for each in found if each.graph] or [each for each in found if each.opaque]
        if suspects and not self.explains(self.garbage_rate):
            self.inferred = max(
                suspects, key=lambda each: each.rows[-1].total.graph - each.rows[0].total.graph
            )
            self.inferred.rate += max(rate, 0)
            self.inferred.gpu_rate += max(gpu_rate, 0)

    def _rate_of_garbage(self) -> float:
        """How fast garbage piles up, or 0 if the collector keeps it small."""
        found = [count.garbage for count in self.readings.counts if count.garbage]
        sizes = [each.size + each.gpu for each in found]
        gains = [after - before for before, after in pairwise(sizes) if after > before]
        rate = sum(gains) / self.readings.seconds
        if len(gains) > 1 and sum(gains) >= MIN_GARBAGE:
            piles_up = rises(sizes) > 1 and self.process.bears_out(rate, found[-1].gpu and 2 * rate)
            if piles_up or max(sizes) >= max(LARGE, self.process.size / 5):
                return rate
        # Only the newest objects are examined, so garbage that fills the sample cannot be seen to grow.
        if len(found) > 1 and all(each.share >= 0.1 for each in found[1:]) and min(sizes[1:]) >= 32 * KIB:
            return self.growth if self.process.objects.steady else 0.0
        return 0.0

    def _cause(self) -> Cause:
        held = sum(each.both for each in self.holders)
        if self.process.importing and (not self.holders or self.holders[0].name.library):
            return "unknown"
        outweighs = not self.explains(held) if self.saturated else self.garbage_rate > held
        if self.explains(self.garbage_rate) and outweighs:
            return "garbage"
        if self.explains(held):
            return "unknown" if self._may_be_a_cycle(self.holders[0]) else "held"
        process = self.process
        if self.copies:
            return "native"
        if self.growth and process.resident.steady and process.free.rate >= 0.6 * process.resident.rate:
            return "fragmented"
        if self.growth:
            return "unknown" if self.doubt_of_native() else "native"
        if self.once or (
            process.resident.never_fell and process.resident.change >= max(LARGE, process.size / 10)
        ):
            return "unknown"
        enough = max(MIN_IDLE, 0.4 * process.size, 2 * process.in_use.swing)
        return "fragmented" if self.idle >= enough else "none"

    @property
    def copies(self) -> bool:
        """Whether it is a fork that grows mostly by copy-on-write, which its own size does not show."""
        return self.process.copy_rate > self.growth

    @property
    def saturated(self) -> bool:
        return self.garbage_rate == self.growth

    @property
    def idle(self) -> float:
        """The free memory in the heap that is surely resident. malloc also counts pages that it gave back."""
        process = self.process
        return min(
            process.free.lowest, process.resident.lowest - process.in_use.lowest - 2 * process.objects.lowest
        )

    def _may_be_a_cycle(self, each: Growing) -> bool:
        """Whether it began to fill only lately, and the process has been larger than it is now."""
        gained, last = each.rate * each.seconds, each.rows[-1].total
        below_peak = self.process.peak.lowest > 0 and self.process.peak.change < gained / 8
        return below_peak and gained >= 2 * LARGE and last.size <= YOUNG * gained

    def doubt_of_native(self) -> str | None:
        process, counts = self.process, self.readings.counts
        if process.gpu.steady_rate > process.steady_rate:
            return "no variable was found that holds those tensors"
        if self.once:
            return f"{self.once[0].name} grew only once"
        if process.objects.rate >= 0.2 * self.growth:
            return "it is in Python's objects, but no variable was found that holds them"
        if not process.in_use.steady and process.taken < process.resident.change / 2:
            return "it is filling memory that it had set aside, such as an empty array or shared memory"
        if not all(count.complete for count in counts):
            return "some of its variables could not be counted whole"
        if not all(count.garbage and count.garbage.all_generations for count in counts):
            return "no variable holds it, but the heap is too large to search for garbage, so try `jobtop gc`"
        return None
