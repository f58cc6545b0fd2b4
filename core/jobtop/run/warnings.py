"""Warns as a limit nears, and when the kernel kills one of the job's processes.

Neither can wait for the verdict: jobtop may be killed along with its job, and a job that has lost a worker
may wait for it for ever.
"""

from collections.abc import Iterator

from jobtop.analysis.limits import count_history
from jobtop.postmortem.series import SHARED, LimitSeries
from jobtop.postmortem.tracker import DYING_SECONDS, JobTracker, OomEvent
from jobtop.postmortem.wording import kill_sentence, listed, named, share_of
from jobtop.units import (
    MINUTE,
    format_estimate,
    format_growth,
    format_size,
)

# Each is said once, so a long log gets a few lines and the last of them is close to the end.
STAGES, LAST_STAGE = (0.8, 0.9, 0.97), 1.0
FIRST_STAGE = {"host": 0.97, "cgroup": 0.8, "slurm": 0.8, "manual": 0.8, "rlimit": 0.9, "shm": 0.9}
AGAIN_SECONDS = 10 * MINUTE  # for which it must have been lower before a stage is said again
FIRST_KILLS = 5  # are each said at once; a pool that replaces its workers can lose thousands


class Warnings:
    def __init__(self) -> None:
        self._reached: dict[tuple[str, float], float] = {}  # when each limit was last at each stage
        self._last_kill: OomEvent | None = None  # that was said
        self._kills_said, self._said_at = 0, 0.0

    def lines(self, tracker: JobTracker) -> Iterator[str]:
        snapshot = tracker.snapshot
        if snapshot.ending:
            return
        now = snapshot.clock
        self._reached = {key: clock for key, clock in self._reached.items() if now - clock < AGAIN_SECONDS}
        yield from self._kills(tracker)
        for reading in tracker.counts.high:
            if self._is_new(reading.limit.kind, count_history.WARNING_SHARE, now):
                yield count_history.warning(reading)
        for name, series in sorted(tracker.limits.items(), key=lambda item: item[1].headroom):
            limit = series.limit
            if limit.kind not in FIRST_STAGE:  # a full GPU is normal: its allocator keeps what it once took
                continue
            stages = [stage for stage in STAGES if FIRST_STAGE[limit.kind] <= stage <= series.share]
            stages += [LAST_STAGE] * (
                series.is_near and series.reach >= 1
            )  # a fast rise can leap every stage
            subject = limit.kind if limit.kind == "cgroup" else name  # nested cgroups fill together
            if [stage for stage in stages if self._is_new(subject, stage, now)]:
                yield _warning(series, tracker)

    def _kills(self, tracker: JobTracker) -> Iterator[str]:
        """A line for each new kill that is known to have hit the job, and has not ended it."""
        now, new = tracker.snapshot.clock, []
        for event in reversed(tracker.kills):
            if event is self._last_kill:
                break
            if not event.doubtful and _spared_root(event, tracker):
                new.append(event)
        for event in reversed(new):
            self._last_kill = event
            if self._kills_said < FIRST_KILLS or now - self._said_at >= AGAIN_SECONDS:
                self._kills_said, self._said_at = self._kills_said + 1, now
                more = " Further kills get a line every 10 minutes." * (self._kills_said == FIRST_KILLS)
                yield f"warning: {kill_sentence(event, 'the')} The job is still running.{more}"

    def _is_new(self, subject: str, stage: float, now: float) -> bool:
        is_new = (subject, stage) not in self._reached
        self._reached[subject, stage] = now
        return is_new


def _spared_root(event: OomEvent, tracker: JobTracker) -> bool:
    """Whether the victim is another than the job's first process, which takes a moment to die."""
    logged, root = event.kill.logged, tracker.first.attached
    if root and logged and logged.pid:
        return logged.pid != root.pid
    if event.ended:
        return all(process.id != root for process in event.ended)
    return tracker.snapshot.clock - event.kill.clock >= DYING_SECONDS


def _warning(series: LimitSeries, tracker: JobTracker) -> str:
    limit = series.limit
    parts = [f"warning: memory is near its limit: {share_of(limit.used or 0, limit)} is in use"]
    if series.has_leapt:
        return f"{parts[0]}; it rose by {format_size(series.step)} since the sample before"
    if limit.growth:
        who = listed(
            [named(tracker.processes[pid].process) for pid in limit.growing if pid in tracker.processes]
        )
        if (limit.shared_growth or 0) > limit.growth / 2:
            who = SHARED
        parts.append(f"growing {format_growth(limit.growth)}{f' in {who}' if who else ''}")
    if limit.forecast:
        end = "an OOM kill" if limit.kind in {"cgroup", "host"} else "the limit"
        parts.append(f"expect {end} in {format_estimate(limit.forecast.seconds)}")
    return "; ".join(parts)
