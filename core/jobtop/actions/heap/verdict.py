"""Decides why a process grows, from its readings."""

from itertools import pairwise

from jobtop.actions.heap import wording
from jobtop.actions.heap.growth import LARGE, Growing, Name, growing
from jobtop.actions.heap.lines import Source
from jobtop.actions.heap.outcome import Cause, Holder, ProcessMemory
from jobtop.actions.heap.readings import Readings, Row
from jobtop.actions.heap.trends import Process, rises
from jobtop.actions.heap.wording import per_second, safe
from jobtop.units import MIB, format_duration, format_size

MAX_HOLDERS = 5
ENOUGH = (
    0.12  # of the process's growth, for a cause to be named. Sizes are floors, and allocators add to them
)
MIN_GARBAGE = 2 * MIB
MIN_IDLE = 32 * MIB  # free memory in the heap, for it to be called fragmented
YOUNG = 5  # a name that holds no more than this many times what it gained may be part of a cycle

_LONGER = "Watch it for longer, as with `--seconds 30`."
_REMEDIES: dict[Cause, str] = {
    "garbage": "`jobtop gc` frees it now, and `jobtop run --auto-gc` does so when needed. To end it, break "
    "the cycle, as with `weakref`.",
    "fragmented": "`jobtop gc` gives the free pages back. To keep them from piling up, start the job with "
    "MALLOC_MMAP_THRESHOLD_=65536 and MALLOC_ARENA_MAX=2, or with jemalloc.",
    "native": "Look for an extension's object that is never closed, or try `memray run --native`.",
}


class Verdict:
    def __init__(self, readings: Readings) -> None:
        self._readings, self._process = readings, Process(readings)
        self._span = format_duration(readings.seconds)
        self._growth = self._process.steady_rate + self._process.gpu.steady_rate
        self._inferred: Growing | None = None
        found = growing(readings.counts, self._process)
        self._once = [
            each
            for each in found
            if each.rises == 1 and each.both * each.seconds >= MIB and each.name.kind != "unnamed"
        ]
        self._garbage_rate = self._rate_of_garbage()
        self._holders = self._choose([each for each in found if each.rises > 1])
        self.cause = self._cause()

    @property
    def in_doubt(self) -> bool:
        """Whether a later count could settle it."""
        return self.cause == "unknown" and bool(self._once or self._holders)

    def _explains(self, rate: float) -> bool:
        return rate > 0 and rate >= ENOUGH * self._growth

    def _choose(self, found: list[Growing]) -> list[Growing]:
        named = [each for each in found if each.name.kind != "unnamed"]
        explained = sum(each.both for each in named) + self._garbage_rate
        if explained < self._growth / 2:
            if not self._explains(explained) and not any(each.graph for each in named):
                named += [
                    each for each in found if each.name.kind == "unnamed" and each.both >= self._growth / 3
                ]
            if self._process.exit_handlers.steady and not self._explains(explained):
                named = [self._exit_handlers()]
            self._infer(named)
        return sorted((each for each in named if each.matters), key=lambda each: -each.both)

    def _exit_handlers(self) -> Growing:
        name = Name("global", "__main__", "", True, ("atexit",))
        rows = [
            Row(("atexit", ""), gap.totals[-1].exit_handlers, kind="function") for gap in self._readings.gaps
        ]
        return Growing(name, self._process.steady_rate, 0, rows, True, len(rows), self._readings.seconds)

    def _infer(self, found: list[Growing]) -> None:
        """Give the growth that has no name to the name whose true size cannot be read, if there is one."""
        rate = self._process.steady_rate - sum(each.rate for each in found)
        gpu_rate = self._process.gpu.steady_rate - sum(each.gpu_rate for each in found)
        suspects = [each for each in found if each.graph] or [each for each in found if each.opaque]
        if suspects and not self._explains(self._garbage_rate):
            self._inferred = max(
                suspects, key=lambda each: each.rows[-1].total.graph - each.rows[0].total.graph
            )
            self._inferred.rate += max(rate, 0)
            self._inferred.gpu_rate += max(gpu_rate, 0)

    def _rate_of_garbage(self) -> float:
        """How fast garbage piles up, or 0 if the collector keeps it small."""
        found = [count.garbage for count in self._readings.counts if count.garbage]
        sizes = [each.size + each.gpu for each in found]
        gains = [after - before for before, after in pairwise(sizes) if after > before]
        rate = sum(gains) / self._readings.seconds
        if len(gains) > 1 and sum(gains) >= MIN_GARBAGE:
            piles_up = rises(sizes) > 1 and self._process.bears_out(rate, found[-1].gpu and 2 * rate)
            if piles_up or max(sizes) >= max(LARGE, self._process.size / 5):
                return rate
        # Only the newest objects are examined, so garbage that fills the sample cannot be seen to grow.
        if len(found) > 1 and all(each.share >= 0.2 for each in found[1:]) and min(sizes[1:]) >= MIB / 4:
            return self._growth if self._process.objects.steady else 0.0
        return 0.0

    def _cause(self) -> Cause:
        held = sum(each.both for each in self._holders)
        if self._explains(self._garbage_rate) and self._garbage_rate > held * (2 if self._saturated else 1):
            return "garbage"
        if self._explains(held):
            return "unknown" if self._may_be_a_cycle(self._holders[0]) else "held"
        process = self._process
        if process.resident.steady and process.free.rate >= 0.6 * process.resident.rate:
            return "fragmented"
        if self._growth:
            return "unknown" if self._doubt_of_native() else "native"
        if self._once or (
            process.resident.never_fell and process.resident.change >= max(LARGE, process.size / 10)
        ):
            return "unknown"
        return (
            "fragmented"
            if self._idle >= max(MIN_IDLE, 0.4 * process.size, 2 * process.in_use.swing)
            else "none"
        )

    @property
    def _saturated(self) -> bool:
        return self._garbage_rate == self._growth

    @property
    def _idle(self) -> float:
        """The free memory in the heap that is surely resident. malloc also counts pages that it gave back."""
        process = self._process
        return min(
            process.free.lowest, process.resident.lowest - process.in_use.lowest - 2 * process.objects.lowest
        )

    def _may_be_a_cycle(self, each: Growing) -> bool:
        """Whether it began to fill only lately, and the process has been larger than it is now."""
        gained, last = each.rate * each.seconds, each.rows[-1].total
        below_peak = self._process.peak.lowest > 0 and self._process.peak.change < gained / 8
        return below_peak and gained >= 2 * LARGE and last.size <= YOUNG * gained

    def _doubt_of_native(self) -> str | None:
        process, counts = self._process, self._readings.counts
        if process.gpu.steady_rate > process.steady_rate:
            return "no variable was found that holds those tensors"
        if self._once:
            return f"{self._once[0].name} grew only once"
        if process.objects.rate >= 0.2 * self._growth:
            return "it is in Python's objects, but no variable was found that holds them"
        mapped = process.reserved.change - process.free.change - process.in_use.change  # outside malloc
        taken = max(process.in_use.change, mapped)
        if process.reserved.lowest and not process.in_use.steady and taken < process.resident.change / 2:
            return "it is filling memory that it had set aside, such as an empty array or shared memory"
        if not all(count.complete for count in counts):
            return "some of its variables could not be counted whole"
        if not all(count.garbage and count.garbage.all_generations for count in counts):
            return "no variable holds it, but the heap is too large to search for garbage, so try `jobtop gc`"
        return None

    def describe(self, pid: int, source: Source) -> ProcessMemory:
        process = self._process
        places = [source.additions(each.name, each.rows[-1].site) for each in self._shown]
        holders = [wording.holder(*pair) for pair in zip(self._shown, places, strict=True)]
        evidence, remedy = [], _REMEDIES.get(self.cause)
        if self.cause == "garbage":
            summary, holders = self._garbage(source)
            if not process.collecting:
                evidence.append("The job has turned the collector off.")
        elif self.cause == "held":
            summary, remedy = wording.sentence(holders[0]), wording.remedy(self._holders[0])
            evidence = wording.evidence(self._holders[0], places[0]) + [
                f"{wording.sentence(h)}." for h in holders[1:]
            ]
            if self._inferred is self._holders[0]:
                evidence.append(
                    "Its true size cannot be read, so its rate is the growth that nothing else explains."
                )
        elif self.cause == "unknown":
            summary, remedy = self._unknown(holders), _LONGER
        else:
            summary = self._without_holder()
        growth = max(process.resident.rate, process.steady_rate)
        change = f"grew {per_second(growth)}" if growth * self._readings.seconds >= MIB else "did not grow"
        evidence.append(f"The process holds {format_size(process.size)}, and {change} over {self._span}.")
        if process.gpu.steady:
            evidence.append(f"PyTorch's CUDA tensors grew {per_second(process.gpu.rate)}.")
        return ProcessMemory(
            pid,
            self.cause,
            safe(summary),
            tuple(holders),
            tuple(map(safe, evidence)),
            remedy,
            round(growth, 1),
        )

    @property
    def _shown(self) -> list[Growing]:
        if self.cause not in ("held", "unknown"):
            return []
        found = self._holders if self._explains(sum(each.both for each in self._holders)) else self._once
        return [each for each in found[:MAX_HOLDERS] if each.both >= found[0].both / 20]

    def _garbage(self, source: Source) -> tuple[str, list[Holder]]:
        most = max(
            (count.garbage for count in self._readings.counts if count.garbage), key=lambda g: g.size + g.gpu
        )
        places = source.cycles(most.kind, most.file) if most.kind and most.file else []
        file, line = places[0] if len(places) == 1 else (None, None)
        on_gpu = self._garbage_rate * most.gpu / max(most.size + most.gpu, 1)
        rate, name = self._garbage_rate - on_gpu, safe(most.kind or "unknown")
        contents = f"{'at least ' * self._saturated}{most.count:,.0f} {name} objects in reference cycles"
        found = Holder(
            name,
            round(rate, 1),
            file and safe(file),
            line,
            round(most.size),
            round(on_gpu, 1),
            round(most.gpu),
            contents,
        )
        summary = f"garbage grows {wording.rates(rate, on_gpu)}: {contents} wait for the collector"
        return summary + wording.probably(found), [found]

    def _unknown(self, holders: list[Holder]) -> str:
        process = self._process
        if self._shown and self._shown[0].rises > 1:
            doubt = "but the process has been larger before, so it may be emptied again"
            return f"{wording.sentence(holders[0])}; {doubt}"
        if self._shown:
            gained = format_size(self._shown[0].both * self._shown[0].seconds)
            return f"{holders[0].name} grew once in {self._span}, by {gained}, which may or may not be a leak"
        if self._growth:
            rates = wording.rates(process.steady_rate, process.gpu.steady_rate)
            return f"memory grows {rates}: {self._doubt_of_native()}"
        return f"memory rose by {format_size(process.resident.change)} in {self._span}, but not steadily"

    def _without_holder(self) -> str:
        process = self._process
        if self.cause == "native":
            return (
                f"native memory grows {per_second(self._growth)}, and no Python object was found to hold it"
            )
        if self.cause == "none":
            return f"memory did not grow steadily in {self._span}"
        if process.resident.steady:
            return (
                f"the heap is fragmented: it grows {per_second(process.resident.rate)}, mostly in free gaps"
            )
        idle, size = format_size(self._idle), format_size(process.size)
        return f"the heap is fragmented: about {idle} of its {size} is free, but has not been given back"
