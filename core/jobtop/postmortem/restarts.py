"""Chooses the part of a recording to explain. After a restart, that is the run that died."""

from collections.abc import Callable

from jobtop.postmortem.report import PostMortem
from jobtop.recording.reader import Part

RESTART_SECONDS = 600  # a kubelet waits for up to half of that


def part_to_explain(parts: list[Part], glance: Callable[[Part], PostMortem]) -> Part:
    """The last part, unless it has no end of its own and the one before it has a death."""
    if len(parts) < 2 or not (last := glance(parts[-1])).attached or last.kill:
        return parts[-1]
    before = glance(parts[-2])
    died = before.went_badly or (before.attached and not before.ending and before.stop == "cut")
    if last.stop == "growing" and not last.ending:
        return parts[-2] if died else parts[-1]
    # A restarted pod is often deleted before anyone asks, or its file is copied while it runs.
    was_interrupted = not (last.succeeded or last.near) and (last.told_to_stop or not last.ending)
    has_cause = before.kill or before.fatal_limit() or (before.went_badly and not before.told_to_stop)
    is_restart = last.tracker.first.time - before.tracker.last.time <= RESTART_SECONDS
    return parts[-2] if was_interrupted and has_cause and is_restart else parts[-1]
