"""The sections of a report's evidence, one function for each heading."""

from collections.abc import Iterable, Iterator

from jobtop.analysis.jobs.totals import format_held
from jobtop.postmortem.advice import advice_sentence
from jobtop.postmortem.assessment import MARGIN, Assessment
from jobtop.postmortem.tracker import JobTracker
from jobtop.postmortem.verdict import peak_phrase
from jobtop.postmortem.wording import MAX_PATH, growth_sentence, listed, moment, named_job, named_with
from jobtop.text import command_line, counted
from jobtop.units import format_duration, format_size

MAX_LINES = 20  # under one heading
MAX_JOBS = 5


def job(facts: Assessment) -> Iterator[str]:
    tracker = facts.tracker
    if facts.job:
        yield named_job(facts.job)
    if shown := tracker.largest if facts.job else tracker.root:
        yield command_line(shown.launch.command) or shown.name
    span = format_duration(tracker.last.clock - tracker.first.clock)
    yield f"Recorded on {tracker.last.host.name} for {span}, from {moment(tracker.first.time)}."


def memory(facts: Assessment) -> Iterator[str]:
    if facts.peak is None:
        return
    yield f"Peak: {peak_phrase(facts)}.{_peak_note(facts)}"
    if facts.limit and facts.limit.limit.kind == "slurm":
        yield "That is summed RSS, as Slurm counts it: a page that processes share counts in each."
    if facts.limit and not facts.by_limit and (facts.limit.limit.used or 0) > MARGIN * facts.peak:
        yield "That is the job's own processes. More than that counts against the limit, such as jobtop."
    if facts.limit and len(facts.limit.limit.name) > MAX_PATH:
        yield f"That cgroup is {facts.limit.limit.name}"
    if facts.rise:
        yield growth_sentence(facts.rise)
    end = facts.kill.kill.clock if facts.kill else facts.tracker.end
    since = facts.limit.forecast_since if facts.limit else None
    if facts.limit and since and (not facts.warning or since < facts.warning.clock - 60):
        yield f"From {facts.timestamp(since)} on, the samples forecast that it would reach that limit."
    if facts.warning:
        ahead = format_duration(end - facts.warning.clock)
        saw = "saw it coming" if facts.fatal_limit() else "warned of a limit"
        when = f"{moment(facts.warning.time)}, {ahead} before the {'kill' if facts.kill else 'end'}"
        yield f"jobtop first {saw} at {when}."
    elif facts.fatal_limit():
        yield "jobtop did not see it coming: there was no forecast in time."
    if not (facts.kill or facts.succeeded) and (advice := advice_sentence(facts)):
        yield advice


def _peak_note(facts: Assessment) -> str:
    if not facts.tracker.last.peak:
        return " It may have been higher between two samples."
    missed = " It came between two samples, so it is the kernel's figure, which can count mapped files."
    note = missed * facts.peak_was_missed
    if facts.peak_is_uncertain:
        highest = format_size(facts.highest_possible)
        return f"{note} If brief peaks of its processes coincided, it reached {highest}."
    return note


def gpus(tracker: JobTracker) -> Iterator[str]:
    for label, series in tracker.gpus.items():
        if not series.in_use and tracker.first.attached:
            continue
        memory = tracker.limits.get(label)
        peak = f"peak {format_size(memory.peak)} of {format_size(memory.limit.limit)}" if memory else ""
        busy = f"{100 * series.busy_seconds / series.seconds:.0f}% busy on average" if series.seconds else ""
        yield f"{label} {series.gpu.name}: {', '.join(filter(None, (peak, busy))) or 'no figures'}"


def leftovers(tracker: JobTracker) -> Iterator[str]:
    if not tracker.snapshot.ending:
        return
    # One with no memory is a zombie, or on its way to being one.
    left = [series.process for series in tracker.processes.values() if series.process.rss]
    if left:
        after = tracker.last.clock - tracker.end
        when = f"{format_duration(after)} after its end" if after >= 1 else "at its end"
        names = listed([named_with(process, format_size(process.held)) for process in left])
        yield f"{counted(len(left), 'process')} still ran {when}: {names}."
    yield from (f.summary for f in tracker.snapshot.findings if f.kind == "shm-leftovers")


def largest_jobs(tracker: JobTracker) -> Iterator[str]:
    for job in tracker.largest_jobs(MAX_JOBS):
        yield f"{named_job(job)}: {format_held(job)} at its peak"


def shortened(evidence: Iterable[str]) -> tuple[str, ...]:
    """The first and last lines of a long section, with a count of those left out."""
    lines = list(evidence)
    if len(lines) <= MAX_LINES:
        return tuple(lines)
    half = MAX_LINES // 2
    return *lines[:half], f"({len(lines) - 2 * half} more)", *lines[-half:]
