"""The few sentences at the top of a report that say how the job ended, and why."""

from collections.abc import Iterator
from signal import SIGKILL

from jobtop.analysis.ending import KILLED_CHILD
from jobtop.analysis.gpu_oom import ran_out
from jobtop.postmortem.advice import advice_sentence
from jobtop.postmortem.assessment import Assessment, Stop
from jobtop.postmortem.gpu_oom import gpu_oom_lines
from jobtop.postmortem.series import DYING_SECONDS, FAR_SHARE, NEAR_SHARE, SHARED
from jobtop.postmortem.stopping import batch_sentence, deadline_sentence, received_clause, sender_sentence
from jobtop.postmortem.wording import (
    growth_sentence,
    kill_sentence,
    named,
    named_job,
    share_of,
)
from jobtop.snapshot import Ending, GpuOom, Job
from jobtop.units import format_duration, format_size

FULL_SHARE = 0.95  # of a GPU, /dev/shm or an rlimit, which fail an allocation and kill nothing
NO_STATUS = "A recording of a node does not hold its exit status."

_STOPS: dict[Stop, str] = {
    "cut": "The recording stops abruptly",
    "closed": "The recorder was stopped",
    "growing": "The recording is still going",
    "damaged": "What can be read of the recording stops",
}


def verdict_lines(facts: Assessment) -> Iterator[str]:
    tracker, root = facts.tracker, facts.tracker.first.attached
    started = facts.job.start_time if facts.job else root and root.start_time
    after = f"After {format_duration(tracker.end - started)}," if started else ""
    first, *rest = _ending_lines(facts, after)
    overdue = deadline_sentence(facts)
    if (note := facts.told_to_stop) and note.signal:
        received = received_clause(facts, note, note.signal)
        if facts.was_stopped:
            who = named(tracker.root) if tracker.root else "the job"
            yield f"{after} {who} was told to stop: jobtop {received}."
            yield (
                f"The recording stops abruptly at {facts.timestamp(tracker.end)}, so how it ended is unknown."
                " That fits a SIGKILL to both for not stopping in time."
            )
        else:
            yield from (first, f"jobtop {received}.")
        yield from filter(None, [overdue or sender_sentence(facts, note.signal)])
    else:
        yield from filter(None, [first, overdue])
    yield from rest
    yield from filter(None, [None if overdue else batch_sentence(facts)])
    if not facts.job:
        yield from tracker.clients.sentences()


def _ending_lines(facts: Assessment, after: str) -> Iterator[str]:
    tracker, ending, kill = facts.tracker, facts.ending, facts.kill
    root = tracker.first.attached
    if ending and ending.gpu_oom and not kill:
        yield f"{after} {_gpu_oom_sentence(facts.job, ending, ending.gpu_oom)}"
        yield from gpu_oom_lines(ending.gpu_oom)
        if ending.gpu_oom.proven:
            return
        yield from tracker.counts.verdict(tracker.end)
        yield from _nearness_to_limit(facts) if facts.near else ()
    elif facts.job and ending:
        yield from _job_lines(facts, facts.job, after)
    elif kill and ending and ending.cause == "oom-killed" and ending.signal and len(tracker.kills) == 1:
        yield kill_sentence(kill, f"{after} the", tracker.root)
    elif kill:
        ago = tracker.end - kill.kill.clock
        lead = f"{format_duration(ago)} before the end, the" if ago >= 10 else "The"
        if ending and ending.exit_code is not None and tracker.root:  # its summary tells of the kill too
            lead = f"{after} {named(tracker.root)} exited with code {ending.exit_code}. {lead}"
        elif root:
            yield f"{after} {ending.summary}." if ending else _stop_sentence(facts)
        yield kill_sentence(kill, lead)
    else:
        yield f"{after} {ending.summary}." if ending else _stop_sentence(facts)
        yield from _without_kill(facts)
    if not facts.is_blind:
        yield from _other_limits(facts)
    if (kill or (facts.near and not facts.succeeded)) and facts.rise:
        yield growth_sentence(facts.rise)
        if facts.rise.kinds and facts.rise.kinds[0][0] == SHARED:
            yield "Files in a tmpfs such as /dev/shm count as memory until deleted; on disk they do not."
    if advice := advice_sentence(facts) if kill or facts.succeeded else None:
        yield advice


def _gpu_oom_sentence(job: Job | None, ending: Ending, oom: GpuOom) -> str:
    if job:
        return f"{named_job(job)} ended, probably because it {ran_out(oom)}. {NO_STATUS}"
    return f"{ending.summary}."


def _without_kill(facts: Assessment) -> Iterator[str]:
    """What is known of the limits at an end for which no OOM kill is on record."""
    tracker, ending = facts.tracker, facts.ending
    if facts.attached and ending and not facts.succeeded:
        yield from tracker.counts.verdict(tracker.end)
    just_killed = tracker.host_kill and tracker.end - tracker.host_kill <= DYING_SECONDS
    if just_killed and facts.went_badly and tracker.clients.ran_elsewhere:
        yield "The kernel counted an OOM kill on this node just then, which may have been the job's."
    if facts.is_blind:
        return
    yield from _nearness_to_limit(facts)
    is_137 = ending and (ending.signal == SIGKILL or ending.exit_code == KILLED_CHILD)
    if is_137 and facts.cause() != "oom-killed" and not tracker.clients.ran_elsewhere:
        yield _counter_sentence(facts)


def _job_lines(facts: Assessment, job: Job, after: str) -> Iterator[str]:
    """The end of a job that was taken out of a node's recording."""
    ended, kill = f"{after} {named_job(job)} ended.", facts.kill
    if kill and facts.cause() == "oom-killed":
        yield kill_sentence(kill, f"{ended} The")
        return
    yield f"{ended} {NO_STATUS}"
    if kill:
        yield kill_sentence(
            kill, f"{format_duration(facts.tracker.end - kill.kill.clock)} before the end, the"
        )
    else:
        yield from _nearness_to_limit(facts)


def _stop_sentence(facts: Assessment) -> str:
    tracker, when = facts.tracker, facts.timestamp(facts.tracker.end)
    stops = f"{_STOPS[facts.stop]} at {when}"
    if not facts.attached:
        # Thinned samples miss the kill in a cgroup that came and went between two of them.
        if any(note.finding and note.finding.kind == "oom-killed" for note in facts.notes):
            return f"{stops}. Its findings name an OOM kill that its samples do not show."
        return f"{stops}, with no OOM kill seen on {tracker.last.host.name}."
    who = named_job(facts.job) if facts.job else named(tracker.root) if tracker.root else "the job"
    if facts.stop == "growing":
        return f"{stops}, and {who} is still running."
    return f"{stops} with {who} alive, so how it ended is unknown."


def _nearness_to_limit(facts: Assessment) -> Iterator[str]:
    if not facts.limit or facts.peak is None:
        yield "It ended before jobtop could measure its memory."
        return
    limit, ending = facts.limit.limit, facts.ending
    if facts.succeeded:
        yield f"Its memory peaked at {peak_phrase(facts)}."
        return
    in_use = f"{share_of(limit.used or 0, limit)} was in use at the last sample"
    if facts.peak_was_missed:
        in_use += f", after a peak of {format_size(facts.peak)}"
    if facts.near:
        how = "near" if facts.limit.share >= NEAR_SHARE else "heading for"
        yield f"Memory was {how} its limit: {in_use}."
    elif facts.limit.reach < FAR_SHARE and not (
        facts.peak_was_missed and facts.peak >= FAR_SHARE * limit.limit
    ):
        yield f"Memory was nowhere near its limit: {in_use}."
    else:
        yield f"Memory had not reached its limit: {in_use}."
    if not facts.near and limit.kind == "cgroup" and (limit.cache or 0) >= FAR_SHARE * limit.limit:
        cache = format_size(limit.cache or 0)  # dashboards count it, and so show a full container
        yield f"Another {cache} was file cache, which the kernel frees before it kills anything."
    if not ending and facts.near and facts.stop == "cut" and limit.kind in {"cgroup", "host"}:
        yield "That fits an OOM kill that took the recorder too, as in a pod, but it is not proof."


def _counter_sentence(facts: Assessment) -> str:
    root, cgroups = facts.tracker.root, facts.tracker.last.cgroups
    if root and any(c.path == root.launch.cgroup and c.oom_kills is not None for c in cgroups):
        return "The kernel counted no OOM kill in its cgroup, so look for another cause."
    return "The kernel's count of OOM kills could not be read for it, so the cause is unknown."


def _other_limits(facts: Assessment) -> Iterator[str]:
    """A sentence for each full limit that fails an allocation and kills nothing."""
    if facts.succeeded or facts.kill:
        return
    is_told = facts.tracker.last.traces.python_exits or (facts.ending and facts.ending.gpu_oom)
    ours = {label for label, series in facts.tracker.gpus.items() if series.in_use and not is_told}
    for name, series in facts.tracker.limits.items():
        limit = series.limit
        if (limit.kind in {"shm", "rlimit"} or name in ours) and series.share >= FULL_SHARE:
            yield f"{share_of(limit.used or 0, limit)} was in use too, which can make an allocation fail."


def peak_phrase(facts: Assessment) -> str:
    peak = facts.peak or 0
    bound = "at most " * (facts.tracker.upper_bound and not facts.by_limit)
    return bound + (share_of(peak, facts.limit.limit) if facts.limit else format_size(peak))
