"""Judges a heartbeat, which was written by a clock and in a time zone that may not be this machine's."""

from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Judgement
from jobtop.units import HOUR, format_duration

MAX_ZONE_GAP = 26 * HOUR  # from UTC-12 to UTC+14. A node that is further off could not join a cluster


def by_heartbeat(
    context: ScanContext,
    path: str,
    beat: float,
    written: float,
    *,
    timeout: float = 0,
    same_clock: bool = False,
) -> Judgement:
    """A verdict, with any evidence besides the beat's age.

    `beat` is the time that the file states, and `written` is the file's own. `timeout` is for a job that
    beats too seldom for `heartbeat_timeout`.
    """
    timeout = max(timeout, context.config.heartbeat_timeout)
    advancing = context.saw_advance(path, beat)
    if abs(context.now - beat) < timeout:
        return Judgement("live", ())
    if advancing:
        return Judgement("live", ("jobtop has just seen it beat, so its clock or time zone differs",))
    # Each beat rewrites the file, whose own time has no zone and often comes from the file server's clock.
    last = written if beat > context.now or 0 < written - beat <= MAX_ZONE_GAP else beat
    if context.now - last < timeout:
        differs = f"but the file was written {context.ago(written)}, so its clock or time zone may differ"
        return Judgement("unknown", (differs,))
    if not same_clock and context.now - last < timeout + context.clock_skew:
        limit = format_duration(timeout + context.clock_skew)
        return Judgement("unknown", (f"its clock may be slow, so it is stale only after {limit}",))
    return Judgement("stale", ())
