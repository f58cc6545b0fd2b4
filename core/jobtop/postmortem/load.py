"""Makes the post-mortem of a recording."""

from jobtop.analysis.analyser import Analyser
from jobtop.config import Config
from jobtop.errors import BadInputError
from jobtop.postmortem.assessment import Stop
from jobtop.postmortem.report import PostMortem
from jobtop.postmortem.tracker import JobTracker
from jobtop.recording.codec import Processes
from jobtop.recording.reader import Part, Recording
from jobtop.recording.salvage import Progress

EFFORT = 400_000  # stored bytes for each level: some hundreds of samples of a job
MIN_EFFORT = 0  # the fewest samples are enough to say how a part ended


def examine(
    recording: Recording, part: Part, config: Config, effort: int = EFFORT, progress: Progress | None = None
) -> PostMortem:
    """Replay one part of a recording, reading about `effort` bytes at each level of detail."""
    analyser, tracker = Analyser(config, part.origin.limit), None
    segments = recording.approach(part, part.end, effort)
    processes = Processes()
    for done, segment in enumerate(segments):
        start = max(segment.after, part.start)
        for sample in recording.samples(part, [segment], processes):
            snapshot = analyser.analyse(sample)
            if tracker:
                tracker.add(sample, snapshot)
            else:
                tracker = JobTracker(sample, snapshot)
            if progress and segment.until > start:
                progress((done + (sample.clock - start) / (segment.until - start)) / len(segments))
    if not tracker:
        raise BadInputError(f"{recording.path} holds no samples")
    return PostMortem(tracker, recording.notes(part), stop_of(recording, part))


def stop_of(recording: Recording, part: Part) -> Stop:
    if recording.damage:
        return "damaged"
    if part.closed:
        return "closed"
    return "growing" if recording.is_growing and part.id == recording.parts()[-1].id else "cut"
