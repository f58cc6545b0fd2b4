"""The facts of a job's end: its peak, the limit that mattered, the OOM kill and the first warning."""

from collections.abc import Sequence
from typing import Literal

from jobtop.analysis.ending import AFTERMATH_SECONDS
from jobtop.postmortem.series import MIN_RISE, LimitSeries, rise_of
from jobtop.postmortem.tracker import JobTracker
from jobtop.postmortem.wording import moment
from jobtop.recording.format import Note
from jobtop.snapshot import Job

GRACE_SECONDS = 600  # a job that ran on for longer after a signal was not stopped by it
MARGIN = 1.2  # over a peak, for what samples miss and for the page cache

Cause = Literal["exited", "oom-killed", "signalled", "unknown"]
# Why a recording has no more samples. A recorder that was killed, or whose disk filled, leaves it "cut".
Stop = Literal["cut", "closed", "growing", "damaged"]


class Assessment:
    """What a tracker's history shows. The verdict, the advice and the evidence are worded from it."""

    def __init__(
        self, tracker: JobTracker, notes: Sequence[Note], stop: Stop, job: Job | None = None
    ) -> None:
        """`job` is given if the samples were taken out of a node's, which do not hold its exit status."""
        self.job = job
        self.tracker, self.notes, self.stop = tracker, notes, stop
        self.attached = tracker.first.attached is not None
        self.ending = ending = tracker.snapshot.ending
        self.succeeded = ending is not None and ending.exit_code == 0
        kills = [event for event in tracker.kills if not (event.doubtful and self.succeeded)]
        self.kill = kill = kills[-1] if kills else None
        self.limit = kill.limit if kill and kill.limit else tracker.tightest()
        self.is_blind = tracker.clients.saw_nothing and not (kill or job)  # every figure is a client's
        if self.is_blind:
            self.limit = None
        self.near = self.limit is not None and self.limit.is_near
        self._seen = (
            bool(tracker.peak) and not self.is_blind
        ) or not self.attached  # alive, in at least one sample
        self.rise = (kill.rise if kill else tracker.rise()) if self._seen else None
        self.warning = next(filter(self._is_warning, notes), None)
        signals = (note for note in notes if note.signal and tracker.end - note.clock <= GRACE_SECONDS)
        self.told_to_stop = next(signals, None)
        self.by_limit = not self.attached or self._goes_by_limit()

    @property
    def went_badly(self) -> bool:
        return bool(self.kill or (self.ending and not self.succeeded))

    @property
    def was_stopped(self) -> bool:
        """Whether the recording is cut short after a signal to stop, and memory does not explain that."""
        return bool(self.told_to_stop) and self.stop == "cut" and not (self.ending or self.near)

    @property
    def peak(self) -> int | None:
        if self.is_blind:
            return None
        logged, kept = self.kill.kill.logged if self.kill else None, self.tracker.last.peak
        return max(self._sampled_peak, kept.least if kept else 0, (logged.held or 0) if logged else 0) or None

    @property
    def peak_was_missed(self) -> bool:
        """Whether the peak came between two samples, so that no chart shows it."""
        return (self.peak or 0) > MARGIN * self._sampled_peak + MIN_RISE

    @property
    def _sampled_peak(self) -> int:
        return self.limit.peak if self.by_limit and self.limit and self._seen else self.tracker.peak

    @property
    def highest_possible(self) -> int:
        """The most that the job may have needed, where the kernel's peaks leave that open."""
        kept = self.tracker.last.peak
        return max(self.peak or 0, kept.most if kept else 0)

    @property
    def was_growing(self) -> bool:
        """Whether memory was growing to the end."""
        return bool(self.rise and self.rise.rate)

    def time_of(self, clock: float) -> float:
        return self.tracker.last.time - (self.tracker.last.clock - clock)

    def _goes_by_limit(self) -> bool:
        """Whether the job's memory is measured by its limit's figure, and not by its processes.

        Only a cgroup's own figure includes tmpfs files, but it may include other jobs too.
        """
        series = self.limit
        if series and series.limit.kind == "slurm":  # what to ask Slurm for must be counted in its way
            return True
        if not series or series.limit.kind != "cgroup":
            return False
        if self.kill or self.fatal_limit():
            return True
        shared = rise_of(series.shared, self.tracker.first.clock, self.tracker.end)
        return series.limit.job is not None and (self.near or shared >= MIN_RISE)

    def cause(self) -> Cause:
        if self.job and self.ending:
            kill = self.kill if self.kill and not self.kill.doubtful else None
            return (
                "oom-killed"
                if kill and self.tracker.end - kill.kill.clock <= AFTERMATH_SECONDS
                else "unknown"
            )
        if self.ending:
            return self.ending.cause
        return "oom-killed" if self.kill and not self.attached else "unknown"

    def _is_warning(self, note: Note) -> bool:
        """Whether the note warned of the fatal limit or, if there was none, of any that the job drove."""
        finding = note.finding
        if not finding or finding.kind not in {"oom-soon", "limit-soon"}:
            return False
        if self.limit and (self.kill or self.fatal_limit()):
            in_time = not self.kill or note.clock <= self.kill.kill.clock
            return in_time and finding.id == f"oom-soon:{self.limit.limit.name}"
        return finding.job is not None or not self.attached

    def timestamp(self, clock: float) -> str:
        return moment(self.time_of(clock))

    def fatal_limit(self) -> LimitSeries | None:
        """The limit that stopped the job, or seems to have."""
        stopped = self.kill.proven if self.kill else self.near and not self.ending and self.stop == "cut"
        return self.limit if stopped else None

    @property
    def peak_is_uncertain(self) -> bool:
        return self.highest_possible > 1.05 * (self.peak or 0) + MIN_RISE
