"""The parts of a report's evidence that do not depend on how the job ended."""

from collections.abc import Iterable, Iterator

from jobtop.postmortem.tracker import JobTracker
from jobtop.postmortem.wording import listed, moment, named
from jobtop.snapshot import is_upper_bound
from jobtop.text import command_line, counted
from jobtop.units import format_duration, format_size

MAX_LINES = 20  # under one heading
MAX_JOBS = 5


def job(tracker: JobTracker) -> Iterator[str]:
    if tracker.root:
        yield command_line(tracker.root.launch.command) or tracker.root.name
    span = format_duration(tracker.last.clock - tracker.first.clock)
    yield f"Recorded on {tracker.last.host.name} for {span}, from {moment(tracker.first.time)}."


def gpus(tracker: JobTracker) -> Iterator[str]:
    for label, course in tracker.gpus.items():
        if not course.in_use and tracker.first.attached:
            continue
        memory = tracker.limits.get(label)
        peak = f"peak {format_size(memory.peak)} of {format_size(memory.limit.limit)}" if memory else ""
        busy = f"{100 * course.busy_seconds / course.seconds:.0f}% busy on average" if course.seconds else ""
        yield f"{label} {course.gpu.name}: {', '.join(filter(None, (peak, busy))) or 'no figures'}"


def leftovers(tracker: JobTracker) -> Iterator[str]:
    if not tracker.snapshot.ending:
        return
    # One with no memory is a zombie, or on its way to being one.
    left = [course.process for course in tracker.processes.values() if course.process.rss]
    if left:
        after = tracker.last.clock - tracker.end
        when = f"{format_duration(after)} after its end" if after >= 1 else "at its end"
        names = listed([f"{named(process)} ({format_size(process.held)})" for process in left])
        yield f"{counted(len(left), 'process')} still ran {when}: {names}."
    yield from (f.summary for f in tracker.snapshot.findings if f.kind == "shm-leftovers")


def largest_jobs(tracker: JobTracker) -> Iterator[str]:
    for job in tracker.largest_jobs(MAX_JOBS):
        peak = "up to " * is_upper_bound(job) + format_size(job.memory)
        yield f"{job.name} ({job.id}, {job.user}): {peak} at its peak"


def shortened(evidence: Iterable[str]) -> tuple[str, ...]:
    lines = list(evidence)
    if len(lines) <= MAX_LINES:
        return tuple(lines)
    half = MAX_LINES // 2
    return *lines[:half], f"({len(lines) - 2 * half} more)", *lines[-half:]
