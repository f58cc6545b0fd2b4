"""Reports on a job under `jobtop run`: warnings, a verdict on a bad end and an optional recording."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING

from jobtop.config import Config
from jobtop.errors import BadInputError, RefusedError
from jobtop.live import Scope
from jobtop.postmortem.report import PostMortem
from jobtop.postmortem.tracker import JobTracker
from jobtop.postmortem.wording import share_of
from jobtop.recording.format import Note
from jobtop.run.warnings import Warnings
from jobtop.sample.tick import Sample
from jobtop.snapshot import Snapshot

if TYPE_CHECKING:
    from jobtop.recording.recorder import Recorder


class Reporter:
    def __init__(self, config: Config, scope: Scope, file: str | None, say: Callable[[str], None]) -> None:
        """If `file` cannot be recorded to, `say` gets one line and the job runs without a recording."""
        self._say = say
        self._tracker: JobTracker | None = None
        self.final_peak: int | None = None
        self._warnings = Warnings()
        self._recorder: Recorder | None = None
        self.reported_ending = False
        self.in_use: str | None = None  # the memory against its limit at the last sample, in words
        self.post_mortem: PostMortem | None = None  # once it is closed
        self._notes: list[Note] = []
        if file is not None:
            from jobtop.recording import paths, recorder

            here = paths.local_origin(config.interval, scope.attach, scope.limit)
            try:
                self._recorder = recorder.Recorder(paths.expand(file, scope.attach), here, say)
            except (BadInputError, RefusedError) as refusal:
                say(f"{refusal}; the job runs without a recording")

    @property
    def peak(self) -> int:
        """The job's peak memory, or 0 if it was never seen alive. Once closed, it matches the report's."""
        return self.final_peak or (self._tracker.peak if self._tracker else 0)

    def add(self, sample: Sample, snapshot: Snapshot) -> None:
        if self._recorder:
            self._recorder.add(sample, snapshot)
        if self._tracker:
            self._tracker.add(sample, snapshot)
        else:
            self._tracker = JobTracker(sample, snapshot)
        for line in self._warnings.lines(self._tracker):
            self._say(line)
        series = None if self._tracker.clients.saw_nothing else self._tracker.tightest()
        self.in_use = share_of(series.limit.used or 0, series.limit) if series else None

    def note(self, note: Note) -> None:
        """Keep a note for the verdict and the recording. Any thread may call it, and it never waits."""
        self._notes.append(note)
        if self._recorder:
            self._recorder.note(note)

    def close(self) -> None:
        """Give the verdict and then close the recording, in that order since the disk may hang."""
        post_mortem = PostMortem(self._tracker, self._notes, "closed") if self._tracker else None
        self.post_mortem = post_mortem
        self.final_peak = post_mortem.peak if post_mortem and post_mortem.tracker.last.exit else None
        went_badly = post_mortem is not None and post_mortem.went_badly
        if post_mortem and went_badly:
            for line in post_mortem.report().verdict:
                self._say(line.removeprefix("jobtop "))  # each line of the log starts with that name
            self.reported_ending = post_mortem.tracker.snapshot.ending is not None
        if self._recorder:
            self._recorder.close()
            if went_badly and not self._recorder.failed:
                self._say(f"For the evidence: jobtop report {shlex.quote(self._recorder.path)}")
