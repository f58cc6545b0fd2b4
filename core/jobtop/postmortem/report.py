"""The post-mortem: a verdict in a few lines, and the evidence. It says no more than was recorded."""

from msgspec import Struct

from jobtop.postmortem import evidence
from jobtop.postmortem.advice import suggested_memory
from jobtop.postmortem.assessment import Assessment, Cause
from jobtop.postmortem.verdict import verdict_lines
from jobtop.postmortem.wording import JUST_THEN, kill_sentence, moment
from jobtop.recording.format import Note
from jobtop.snapshot import GpuOom


class Report(Struct, frozen=True, kw_only=True):
    """A finished post-mortem. Its fields are the JSON of `jobtop report`."""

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
    job: str | None = None  # the id of one that was taken out of a node's recording
    stop_signal: int | None = None  # the signal that asked the job to stop, whatever then ended it
    gpu_oom: GpuOom | None = None


class PostMortem(Assessment):
    """An assessment that can put its verdict, advice and evidence together as a `Report`."""

    def report(self) -> Report:
        tracker, ending = self.tracker, self.ending
        verdict = tuple(verdict_lines(self))
        asked = self.told_to_stop.signal if self.told_to_stop else None
        sections = {
            "Job": evidence.job(self),
            "Memory": evidence.memory(self),
            "Open files and tasks": tracker.counts.evidence(tracker.end) if self.attached else (),
            "OOM kills": (f"{self.timestamp(e.kill.clock)}  {kill_sentence(e)}" for e in tracker.kills),
            "GPUs": evidence.gpus(tracker),
            "Findings": (
                f"{moment(n.time)}  {n.summary}" for n in filter(self._is_other_finding, self.notes)
            ),
            "Actions": (f"{moment(n.time)}  {n.summary}" for n in self.notes if n.kind == "action"),
            "Signals": (f"{moment(n.time)}  jobtop {n.summary}" for n in self.notes if n.signal),
            "Leftovers": evidence.leftovers(tracker),
            "Largest jobs": evidence.largest_jobs(tracker),
        }
        return Report(
            cause=self.cause(),
            exit_code=ending.exit_code if ending else None,
            signal=ending.signal if ending and not self.job else None,
            stop_signal=asked.number if asked else None,
            peak_memory=self.peak,
            limit=self.limit.limit.limit if self.limit else None,
            summary=" ".join(verdict),
            verdict=verdict,
            host=tracker.last.host.name,
            start_time=tracker.first.time,
            end_time=self.time_of(tracker.end),
            growth=self.rise.rate if self.rise else None,
            first_warning=self.warning.time if self.warning else None,
            suggested_memory=suggested_memory(self),
            job=self.job.id if self.job else None,
            gpu_oom=ending.gpu_oom if ending else None,
            evidence={
                name: lines for name, found in sections.items() if (lines := evidence.shortened(found))
            },
        )

    def _is_other_finding(self, note: Note) -> bool:
        """Whether the note is a finding, other than an OOM kill that has its own heading."""
        if note.finding and note.finding.kind == "oom-killed":
            return all(abs(note.clock - event.kill.clock) > JUST_THEN for event in self.tracker.kills)
        return note.kind == "finding"
