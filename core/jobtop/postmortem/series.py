"""The memory of each limit and process over time, and what had grown by a given moment."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from jobtop.analysis.history import History
from jobtop.analysis.limits.loading import LOADING_SECONDS, MAX_READ, MIN_READ
from jobtop.sample.process import ProcessSample
from jobtop.snapshot import Limit
from jobtop.units import MIB

NEAR_SHARE, FAR_SHARE = 0.85, 0.5
MIN_RISE = 4 * MIB
LATE_SHARE = 0.1  # of its peak that a job must gain in its later half, or what grew is its start-up
UNCOUNTED_SHARE = 0.04  # of a limit that the kernel's own memory and busy files can take
NAMED_SHARE = 0.15  # of the largest rise; smaller ones explain nothing
TREND_SHARE = 0.5  # of a rise that a trend must explain; with less, the rise was a leap
LEAP_SHARE = 0.6  # of a rise; with that much in one step it has no rate
ONGOING_SHARE = 0.2  # of a rise that must lie in its later half, or it has levelled off
STAIR_SHARE = 0.05  # of the memory at a kill; a smaller gain is not one of the steps that led to it
PAUSE_SHARE = 0.125  # of a job's life; steps that are closer together may be one allocation being filled
DYING_SECONDS = 3  # from the end of a job's workers to its main process being reaped
SHARED = "shared memory or tmpfs files"
COPIES = "workers' copies of their parent's memory"

Shape = Literal["growing", "leap", "levelled", "uneven"]


@dataclass
class LimitSeries:
    """The use of one limit over time."""

    limit: Limit  # as it last was while the job ran
    clock: float
    peak: int = 0
    step: int = 0  # its last rise from one sample to the next
    step_seconds: float = 0.0
    forecast_since: float | None = None
    used: History = field(default_factory=History)
    heap: History = field(default_factory=History)
    shared: History = field(default_factory=History)
    _fell: float = -math.inf
    _before_fall: tuple[Limit, float] | None = None

    def add(self, limit: Limit, clock: float, running: bool) -> None:
        self.peak = max(self.peak, limit.used or 0)
        for history, value in (self.used, limit.used), (self.heap, limit.heap), (self.shared, limit.shared):
            history.add(clock, value)
        if running:
            if (limit.used or 0) < (self.limit.used or 0) / 2 and clock - self._fell > DYING_SECONDS:
                self._fell, self._before_fall = clock, (self.limit, self.clock)
            self.step = max(0, (limit.used or 0) - (self.limit.used or 0))
            self.step_seconds = clock - self.clock
            self.forecast_since = (self.forecast_since or clock) if limit.forecast else None
            self.limit, self.clock = limit, clock

    def job_ended(self, clock: float) -> None:
        """Undo a collapse just before the end, which was the job giving its memory back as it died."""
        if self._before_fall and clock - self._fell <= DYING_SECONDS:
            self.limit, self.clock = self._before_fall

    @property
    def headroom(self) -> int:
        return self.limit.limit - (self.limit.used or 0)

    @property
    def share(self) -> float:
        return (self.limit.used or 0) / max(self.limit.limit, 1)

    @property
    def is_near(self) -> bool:
        """Whether the limit is nearly reached. Below half the limit, a steep step is the job starting up."""
        return self.share >= 0.5 and self.reach >= NEAR_SHARE

    @property
    def has_leapt(self) -> bool:
        """Whether one more step like the last would fill the limit, though the trend does not explain it."""
        return self.step >= self.headroom > 0 and not _explains(
            self.limit.growth, self.step, self.step_seconds
        )

    @property
    def reach(self) -> float:
        """The share of the limit that two more samples like the last would have filled."""
        return self.share + 2 * self.step / max(self.limit.limit, 1)


class RankSample(ProcessSample, frozen=True, gc=False):
    """The sample of a process that has a rank, which a report gives wherever it names the process."""

    rank: int = 0


def with_known_rank(process: ProcessSample, rank: int | None) -> ProcessSample:
    return process if rank is None else replace(RankSample(**asdict(process)), rank=rank)


def known_rank(process: ProcessSample) -> int | None:
    return process.rank if isinstance(process, RankSample) else None


@dataclass
class ProcessSeries:
    """The memory of one process over time."""

    process: ProcessSample
    held: History = field(default_factory=History)
    overlap: History = field(default_factory=History)
    inherited: int = 0  # a fork's share of its parent's pages, which moved to it and did not grow

    def add(self, process: ProcessSample, clock: float) -> None:
        self.process = process
        if process.overlap:
            if process.forked and self.overlap.start is None:
                self.inherited = min(process.held, process.overlap.held)
            self.overlap.add(clock, process.overlap.held)
        if process.overlap or not process.forked:  # without PSS, a fork seems to hold all of its parent
            self.held.add(clock, process.held)

    def at_peak(self, since: float, until: float) -> ProcessSample:
        """The process with its peak as its RSS, since its last sample may have caught it as it died."""
        return replace(self.process, rss=max(self.process.rss, _peak(self.held, since, until)))

    def rise(self, since: float, until: float) -> int:
        return _peak(self.held, since, until) - (_peak(self.held, since, since) or self.inherited)

    def is_loading(self, since: float, until: float) -> bool:
        """Whether it is young and holds about what it has read."""
        process = self.process
        has_read, holds = (process.read_bytes or 0) + process.cache, _peak(self.held, since, until)
        is_young = until - process.start_time < LOADING_SECONDS
        return is_young and MIN_READ * holds <= has_read <= MAX_READ * holds

    def copied(self, since: float, until: float) -> int:
        """The bytes of shared pages that it has turned into private copies."""
        overlap = self.process.overlap
        return max(0, _peak(self.overlap, since, until) - overlap.held) if overlap else 0


class MemoryRise(NamedTuple):
    """How much memory rose over some seconds, of what kinds, and in which processes."""

    seconds: float
    total: int
    kinds: list[tuple[str, int]]  # the largest first
    processes: list[tuple[ProcessSample, int]]  # likewise
    steady: float | None  # the forecaster's rate, which a stall at the limit does not dilute
    shape: Shape
    may_be_loading: bool  # what grew holds about what it has read, as does a leak that keeps its input

    @property
    def is_copying(self) -> bool:
        return bool(self.kinds) and self.kinds[0][0] == COPIES

    @property
    def rate(self) -> float | None:
        return (self.steady or self.total / self.seconds) if self.shape == "growing" else None


def memory_rise(
    total: History,
    limit: LimitSeries | None,
    processes: Iterable[ProcessSeries],
    until: float,
    at_kill: int | None = None,
) -> MemoryRise | None:
    """The memory that `total` gained and kept in its later half, or else from its start.

    `limit` splits that by kind. If an OOM kill came at `until`, `at_kill` is the least that was in use then.
    It counts as the last point, since the step that kills is seldom sampled.
    """
    start = total.start
    if start is None or until <= start:
        return None
    since = (start + until) / 2
    trend = limit.limit.growth if limit else None
    # Without a trend, a peak that has passed was a spike. With one, it is the last tooth of a rising saw.
    last = since if trend else max(start, until - DYING_SECONDS)
    top = max(_peak(total, last, until), at_kill or 0)
    # However small beside the start-up, the late rise of a job that was killed is what killed it.
    if top - _peak(total, since, since) < max(MIN_RISE, 0 if at_kill else LATE_SHARE * top):
        since = start
    # Before it kills, the kernel can hold the job and jobtop at the limit for seconds, and nothing rises.
    if at_kill and rise_of(total, since, until) < MIN_RISE:
        left = top - _peak(total, since, since)
        since = start if left < (1 - NEAR_SHARE if trend else UNCOUNTED_SHARE) * top else since
    if (rise := top - _peak(total, since, since)) < MIN_RISE:
        return None
    steady = trend if _explains(trend, rise, until - since) else None
    all_series = list(processes)
    workers = [c.process for c in all_series if c.process.forked and c.copied(since, until) >= MIB]
    family = {pid for worker in workers for pid in (worker.pid, worker.ppid)}
    copies = sum(each.copied(since, until) for each in all_series if each.process.pid in family)
    kinds = [(COPIES, min(copies, rise))]
    if limit:
        kinds += [
            ("heap", min(rise_of(limit.heap, since, until) - copies, rise)),
            (SHARED, min(rise_of(limit.shared, since, until), rise)),
        ]
    rises = [(each.process, each.rise(since, until)) for each in all_series]
    fastest = max((size for _, size in rises), default=0)
    rises = [(process, size) for process, size in rises if size >= max(MIB, NAMED_SHARE * fastest)]
    rises = sorted(rises, key=lambda pair: -pair[1]) if sum(s for _, s in rises) >= NAMED_SHARE * rise else []
    kinds = sorted((kind for kind in kinds if kind[1] >= NAMED_SHARE * rise), key=lambda kind: -kind[1])
    named = {process.pid for process, _ in rises}
    loads = [each.is_loading(since, until) for each in all_series if each.process.pid in named]
    shape = "growing" if steady else (_shape if at_kill is None else _shape_at_kill)(total, since, until, top)
    return MemoryRise(until - since, rise, kinds, rises, steady, shape, bool(loads and all(loads)))


def _shape(total: History, since: float, until: float, top: int) -> Shape:
    rise = top - _peak(total, since, since)
    if top - _peak(total, since, (since + until) / 2) < ONGOING_SHARE * rise:
        return "levelled"
    return "leap" if _largest_step(total, since, until, top) >= LEAP_SHARE * rise else "growing"


def _shape_at_kill(total: History, since: float, until: float, top: int) -> Shape:
    """The shape of a rise that ended in an OOM kill at `top`. Such a rise has not levelled off."""
    base, sampled = _peak(total, since, since), min(top, _peak(total, since, until))
    step = max(_largest_step(total, since, until, top), top - sampled)
    # A slow creep is not what killed a job that then leapt to its limit.
    matters = sampled - base >= min(LATE_SHARE * top, (1 - LEAP_SHARE) * (top - base))
    if (matters and _shape(total, since, until, sampled) == "growing") or _is_staircase(total, until, top):
        return "growing"
    return "leap" if step >= LEAP_SHARE * (top - base) else "uneven"


def _is_staircase(total: History, until: float, top: int) -> bool:
    """Whether memory rose in three or more steps, with like pauses between them. The kill is the last."""
    (start, level), *points = _points(total, -math.inf, until)
    steps, dying = [], until - DYING_SECONDS
    for number, (clock, value) in enumerate(points):
        is_kept = all(later > level + (value - level) / 2 for when, later in points[number:] if when < dying)
        if value - level >= STAIR_SHARE * top and is_kept:
            steps.append(clock)
            level = value
    *_, second, longest = 0, 0, *sorted(later - earlier for earlier, later in pairwise([*steps, until]))
    return second >= max(longest / 2, PAUSE_SHARE * (until - start))


def _largest_step(total: History, since: float, until: float, top: int) -> float:
    values = (min(value, top) for _, value in _points(total, since, until))
    highs = accumulate(values, max, initial=float(_peak(total, since, since)))
    return max((later - earlier for earlier, later in pairwise(highs)), default=0)


def _points(history: History, since: float, until: float) -> list[tuple[float, float]]:
    points = history.points
    return [point for point in zip(points[::2], points[1::2], strict=True) if since < point[0] <= until]


def _explains(trend: float | None, rise: int, seconds: float) -> bool:
    return (trend or 0) * seconds >= TREND_SHARE * rise


def _peak(history: History, since: float, until: float) -> int:
    return int(history.peaks(since, until, 1)[0] or 0)


def rise_of(history: History, since: float, until: float) -> int:
    return _peak(history, since, until) - _peak(history, since, since)
