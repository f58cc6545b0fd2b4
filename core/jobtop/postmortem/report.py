"""The post-mortem: a verdict in a few lines, and the evidence. It says no more than was recorded."""

import math
from collections.abc import Iterator, Sequence
from signal import SIGKILL
from typing import Literal

from msgspec import Struct

from jobtop.analysis.ending import KILLED_CHILD
from jobtop.postmortem import evidence
from jobtop.postmortem.series import FAR_SHARE, MIN_RISE, NEAR_SHARE, SHARED, LimitSeries, rise_of
from jobtop.postmortem.tracker import JobTracker
from jobtop.postmortem.wording import (
    JUST_THEN,
    MAX_PATH,
    growth_sentence,
    kill_sentence,
    moment,
    named,
    share_of,
)
from jobtop.recording.format import Note
from jobtop.units import GIB, HOUR, MIB, format_duration, format_size

MARGIN = 1.2  # over a peak, for what samples miss and for the page cache
OWN_MEMORY = 32 * MIB  # `jobtop run` and a shell, which the same limit must hold
RETRY_MARGIN = 1.5  # over a limit that was too low by an unknown amount
LASTING_SECONDS = 60  # a shorter rise says nothing of the next hour
FULL_SHARE = 0.95  # of a GPU, /dev/shm or an rlimit, which fail an allocation and kill nothing

Cause = Literal["exited", "oom-killed", "signalled", "unknown"]
# Why a recording has no more samples. A recorder that was killed, or whose disk filled, leaves it "cut".
Stop = Literal["cut", "closed", "growing", "damaged"]
_STOPS: dict[Stop, str] = {
    "cut": "The recording stops abruptly",
    "closed": "The recorder was stopped",
    "growing": "The recording is still going",
    "damaged": "What can be read of the recording stops",
}


class Report(Struct, frozen=True, kw_only=True):
    """This is also the JSON."""

    schema: int = 1
    cause: Cause
    exit_code: int | None
    signal: int | None
    peak_memory: int | None
    limit: int | None
    summary: str
    verdict: tuple[str, ...]
    host: str
    start_time: float
    end_time: float
    growth: float | None
    first_warning: float | None  # when jobtop first said that a limit was near
    suggested_memory: int | None
    evidence: dict[str, tuple[str, ...]]  # by heading


class PostMortem:
    def __init__(self, tracker: JobTracker, notes: Sequence[Note], stop: Stop) -> None:
        self.tracker, self.notes, self._stop = tracker, notes, stop
        self._attached = tracker.first.attached is not None
        self._ending = ending = tracker.snapshot.ending
        self._succeeded = ending is not None and ending.exit_code == 0
        kills = [event for event in tracker.kills if not (event.doubtful and self._succeeded)]
        self._kill = kill = kills[-1] if kills else None
        self.limit = kill.limit if kill and kill.limit else tracker.tightest()
        self._near = self.limit is not None and self.limit.is_near
        self._seen = bool(tracker.peak) or not self._attached  # alive, in at least one sample
        self._grown = (kill.grown if kill else tracker.grown()) if self._seen else None
        self._warning = next(filter(self._is_warning, notes), None)
        self.by_limit = not self._attached or self._goes_by_limit()

    @property
    def went_badly(self) -> bool:
        return bool(self._kill or (self._ending and not self._succeeded))

    @property
    def peak(self) -> int | None:
        logged, kept = self._kill.kill.logged if self._kill else None, self.tracker.last.peak
        return max(self._sampled_peak, kept.least if kept else 0, (logged.held or 0) if logged else 0) or None

    @property
    def peak_was_missed(self) -> bool:
        """Whether it came between two samples, so that no chart shows it."""
        return (self.peak or 0) > MARGIN * self._sampled_peak + MIN_RISE

    @property
    def _sampled_peak(self) -> int:
        return self.limit.peak if self.by_limit and self.limit and self._seen else self.tracker.peak

    @property
    def _highest(self) -> int:
        """What the job may have needed, where the kernel's peaks leave that open."""
        kept = self.tracker.last.peak
        return max(self.peak or 0, kept.most if kept else 0)

    @property
    def _is_unbounded(self) -> bool:
        """Whether it was growing to the end, with nothing to show that it would stop."""
        return bool(self._grown and self._grown.rate and not self._grown.bounded)

    def report(self) -> Report:
        tracker, ending = self.tracker, self._ending
        verdict = tuple(self._verdict())
        sections = {
            "Job": evidence.job(tracker),
            "Memory": self._memory(),
            "OOM kills": (f"{self._at(e.kill.clock)}  {kill_sentence(e)}" for e in tracker.kills),
            "GPUs": evidence.gpus(tracker),
            "Findings": (
                f"{moment(n.time)}  {n.summary}" for n in filter(self._is_other_finding, self.notes)
            ),
            "Actions": (f"{moment(n.time)}  {n.summary}" for n in self.notes if n.kind == "action"),
            "Leftovers": evidence.leftovers(tracker),
            "Largest jobs": evidence.largest_jobs(tracker),
        }
        return Report(
            cause=self._cause(),
            exit_code=ending.exit_code if ending else None,
            signal=ending.signal if ending else None,
            peak_memory=self.peak,
            limit=self.limit.limit.limit if self.limit else None,
            summary=" ".join(verdict),
            verdict=verdict,
            host=tracker.last.host.name,
            start_time=tracker.first.time,
            end_time=self.time_of(tracker.end),
            growth=self._grown.rate if self._grown else None,
            first_warning=self._warning.time if self._warning else None,
            suggested_memory=self._suggestion(),
            evidence={
                name: lines for name, found in sections.items() if (lines := evidence.shortened(found))
            },
        )

    def time_of(self, clock: float) -> float:
        return self.tracker.last.time - (self.tracker.last.clock - clock)

    def _goes_by_limit(self) -> bool:
        """Only a cgroup's own figure includes tmpfs files, but it may include other jobs too."""
        course = self.limit
        if course and course.limit.kind == "slurm":  # what to ask Slurm for must be counted in its way
            return True
        if not course or course.limit.kind != "cgroup":
            return False
        if self._kill or self._outgrown():
            return True
        shared = rise_of(course.shared, self.tracker.first.clock, self.tracker.end)
        return course.limit.job is not None and (self._near or shared >= MIN_RISE)

    def _cause(self) -> Cause:
        if self._ending:
            return self._ending.cause
        return "oom-killed" if self._kill and not self._attached else "unknown"

    def _is_warning(self, note: Note) -> bool:
        """Of the limit that killed or seems to have; or, where none did, of any that the job drove."""
        finding = note.finding
        if not finding or finding.kind != "oom-soon":
            return False
        if self.limit and (self._kill or self._outgrown()):
            in_time = not self._kill or note.clock <= self._kill.kill.clock
            return in_time and finding.id == f"oom-soon:{self.limit.limit.name}"
        return finding.job is not None or not self._attached

    def _is_other_finding(self, note: Note) -> bool:
        """Than an OOM kill that is listed under its own heading."""
        if note.finding and note.finding.kind == "oom-killed":
            return all(abs(note.clock - event.kill.clock) > JUST_THEN for event in self.tracker.kills)
        return note.kind == "finding"

    def _at(self, clock: float) -> str:
        return moment(self.time_of(clock))

    def _verdict(self) -> Iterator[str]:
        tracker, ending, kill = self.tracker, self._ending, self._kill
        root = tracker.first.attached
        after = f"After {format_duration(tracker.end - root.start_time)}," if root else ""
        if kill and ending and ending.cause == "oom-killed" and ending.signal and len(tracker.kills) == 1:
            yield kill_sentence(kill, f"{after} the", tracker.root)
        elif kill:
            ago = tracker.end - kill.kill.clock
            lead = f"{format_duration(ago)} before the end, the" if ago >= 10 else "The"
            if ending and ending.exit_code is not None and tracker.root:  # its summary tells of the kill too
                lead = f"{after} {named(tracker.root)} exited with code {ending.exit_code}. {lead}"
            elif root:
                yield f"{after} {ending.summary}." if ending else self._stop_sentence()
            yield kill_sentence(kill, lead)
        else:
            yield f"{after} {ending.summary}." if ending else self._stop_sentence()
            yield from self._nearness()
            is_137 = ending and (ending.signal == SIGKILL or ending.exit_code == KILLED_CHILD)
            if is_137 and self._cause() != "oom-killed":
                yield self._counter_sentence()
        yield from self._other_limits()
        if (kill or (self._near and not self._succeeded)) and self._grown:
            yield growth_sentence(self._grown)
            if self._grown.kinds and self._grown.kinds[0][0] == SHARED:
                yield "Files in a tmpfs such as /dev/shm count as memory until deleted; on disk they do not."
        if advice := self._advice() if kill or self._succeeded else None:
            yield advice

    def _stop_sentence(self) -> str:
        tracker, when = self.tracker, self._at(self.tracker.end)
        stops = f"{_STOPS[self._stop]} at {when}"
        if not self._attached:
            # Thinned samples miss the kill in a cgroup that came and went between two of them.
            if any(note.finding and note.finding.kind == "oom-killed" for note in self.notes):
                return f"{stops}. Its findings name an OOM kill that its samples do not show."
            return f"{stops}, with no OOM kill seen on {tracker.last.host.name}."
        who = named(tracker.root) if tracker.root else "the job"
        if self._stop == "growing":
            return f"{stops}, and {who} is still running."
        return f"{stops} with {who} alive, so how it ended is unknown."

    def _nearness(self) -> Iterator[str]:
        if not self.limit or self.peak is None:
            yield "It ended before jobtop could measure its memory."
            return
        limit, ending = self.limit.limit, self._ending
        if self._succeeded:
            yield f"Its memory peaked at {self._peak_phrase()}."
            return
        in_use = f"{share_of(limit.used or 0, limit)} was in use at the last sample"
        if self.peak_was_missed:
            in_use += f", after a peak of {format_size(self.peak)}"
        if self._near:
            how = "near" if self.limit.share >= NEAR_SHARE else "heading for"
            yield f"Memory was {how} its limit: {in_use}."
        elif self.limit.reach < FAR_SHARE and not (
            self.peak_was_missed and self.peak >= FAR_SHARE * limit.limit
        ):
            yield f"Memory was nowhere near its limit: {in_use}."
        else:
            yield f"Memory had not reached its limit: {in_use}."
        if not self._near and limit.kind == "cgroup" and (limit.cache or 0) >= FAR_SHARE * limit.limit:
            cache = format_size(limit.cache or 0)  # dashboards count it, and so show a full container
            yield f"Another {cache} was file cache, which the kernel frees before it kills anything."
        if not ending and self._near and self._stop == "cut" and limit.kind in {"cgroup", "host"}:
            yield "That fits an OOM kill that took the recorder too, as in a pod, but it is not proof."

    def _counter_sentence(self) -> str:
        root, cgroups = self.tracker.root, self.tracker.last.cgroups
        if root and any(c.path == root.launch.cgroup and c.oom_kills is not None for c in cgroups):
            return "The kernel counted no OOM kill in its cgroup, so look for another cause."
        return "The kernel's count of OOM kills could not be read for it, so the cause is unknown."

    def _other_limits(self) -> Iterator[str]:
        if self._succeeded or self._kill:
            return
        ours = {label for label, course in self.tracker.gpus.items() if course.in_use}
        for name, course in self.tracker.limits.items():
            limit = course.limit
            if (limit.kind in {"shm", "rlimit"} or name in ours) and course.share >= FULL_SHARE:
                yield f"{share_of(limit.used or 0, limit)} was in use too, which can make an allocation fail."

    def _peak_phrase(self) -> str:
        peak = self.peak or 0
        bound = "at most " * (self.tracker.upper_bound and not self.by_limit)
        return bound + (share_of(peak, self.limit.limit) if self.limit else format_size(peak))

    def _outgrown(self) -> LimitSeries | None:
        """The limit that stopped the job, or seems to have."""
        stopped = self._kill.proven if self._kill else self._near and not self._ending and self._stop == "cut"
        return self.limit if stopped else None

    def _suggestion(self) -> int | None:
        peak = self.peak
        if limit := self._outgrown():
            unknowable = limit.limit.kind == "host" or self._is_unbounded
            return None if unknowable else _rounded_up(RETRY_MARGIN * limit.limit.limit)
        # A job that failed, or that was still climbing, has not shown what it needs.
        settled = self._succeeded if self._ending else not (self.limit and self.limit.limit.growth)
        if not peak or self._kill or not self._attached or not settled:
            return None
        return _rounded_up(MARGIN * self._highest + OWN_MEMORY)

    def _advice(self) -> str | None:
        size, limit = self._suggestion(), self._outgrown()
        if limit and self._is_unbounded:
            return (
                "It was growing to the end, so no size is known to be enough. If that is a leak, more memory"
                f" only puts off the kill.{self._hourly()}"
            )
        if not size:
            return None
        if limit:
            return f"Ask for {format_size(size)} or more next time; how much it needs in all was not seen."
        basis = f"its peak{'' if self._succeeded else ' so far'}"
        if self._is_open:
            basis = f"the {format_size(self._highest)} that it may have reached"
        advice = f"Ask for {format_size(size)} next time: {basis} and a fifth more, with room for jobtop."
        if self._is_unbounded:
            return f"{advice} It was still growing, so a longer run needs more.{self._hourly()}"
        return advice

    @property
    def _is_open(self) -> bool:
        return self._highest > 1.05 * (self.peak or 0) + MIN_RISE

    def _hourly(self) -> str:
        grown = self._grown
        if grown and grown.steady and grown.seconds >= LASTING_SECONDS:
            return f" At that rate each further hour takes {format_size(grown.steady * HOUR)}."
        return ""

    def _peak_note(self) -> str:
        if not self.tracker.last.peak:
            return " It may have been higher between two samples."
        missed = " It came between two samples, so it is the kernel's figure, which can count mapped files."
        note = missed * self.peak_was_missed
        if self._is_open:
            return (
                f"{note} If brief peaks of its processes coincided, it reached {format_size(self._highest)}."
            )
        return note

    def _memory(self) -> Iterator[str]:
        if self.peak is None:
            return
        yield f"Peak: {self._peak_phrase()}.{self._peak_note()}"
        if self.limit and self.limit.limit.kind == "slurm":
            yield "That is summed RSS, as Slurm counts it: a page that processes share counts in each."
        if self.limit and len(self.limit.limit.name) > MAX_PATH:
            yield f"That cgroup is {self.limit.limit.name}"
        if self._grown:
            yield growth_sentence(self._grown)
        end = self._kill.kill.clock if self._kill else self.tracker.end
        since = self.limit.forecast_since if self.limit else None
        if self.limit and since and (not self._warning or since < self._warning.clock - 60):
            yield f"From {self._at(since)} on, the samples forecast that it would reach that limit."
        if self._warning:
            ahead = format_duration(end - self._warning.clock)
            saw = "saw it coming" if self._outgrown() else "warned of a limit"
            when = f"{moment(self._warning.time)}, {ahead} before the {'kill' if self._kill else 'end'}"
            yield f"jobtop first {saw} at {when}."
        elif self._outgrown():
            yield "jobtop did not see it coming: there was no forecast in time."
        if not (self._kill or self._succeeded) and (advice := self._advice()):
            yield advice


def _rounded_up(size: float) -> int:
    """To a size that a person would type."""
    unit = GIB if size > 2 * GIB else 64 * MIB
    return math.ceil(size / unit) * unit
