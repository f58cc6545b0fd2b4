"""How much memory to ask for next time."""

import math

from jobtop.postmortem.assessment import MARGIN, Assessment
from jobtop.units import GIB, HOUR, MIB, format_size

OWN_MEMORY = 32 * MIB  # `jobtop run` and a shell, which the same limit must hold
RETRY_MARGIN = 1.5  # over a limit that was too low by an unknown amount
LASTING_SECONDS = 60  # a shorter rise says nothing of the next hour


def suggested_memory(facts: Assessment) -> int | None:
    """The bytes to ask for next time, or None if the recording does not show how many are enough."""
    peak = facts.peak
    if limit := facts.fatal_limit():
        unknowable = limit.limit.kind == "host" or facts.was_growing
        return None if unknowable else _rounded_up(RETRY_MARGIN * limit.limit.limit)
    # A job that failed, or that was still climbing, has not shown what it needs.
    settled = facts.succeeded if facts.ending else not (facts.limit and facts.limit.limit.growth)
    if not peak or facts.kill or not facts.attached or not settled:
        return None
    if facts.told_to_stop or (
        facts.tracker.clients.is_partial and not facts.job
    ):  # the rest of the job may need more
        return None
    return _rounded_up(MARGIN * facts.highest_possible + OWN_MEMORY)


def advice_sentence(facts: Assessment) -> str | None:
    size, limit = suggested_memory(facts), facts.fatal_limit()
    harmless = _harmless_cause(facts)
    if limit and facts.was_growing:
        return (
            f"It was growing to the end, so no size is known to be enough.{harmless}"
            f" If {'the growth' if harmless else 'that'} is a leak, more memory only puts off the kill."
            f"{_hourly(facts)}"
        )
    if not size:
        return None
    if limit:
        return f"Ask for {format_size(size)} or more next time; how much it needs in all was not seen."
    basis = f"its peak{'' if facts.succeeded else ' so far'}"
    if facts.peak_is_uncertain:
        basis = f"the {format_size(facts.highest_possible)} that it may have reached"
    advice = f"Ask for {format_size(size)} next time: {basis}, a fifth more and room for jobtop, rounded up."
    if facts.was_growing and not harmless:
        return f"{advice} It was still growing, so a longer run needs more.{_hourly(facts)}"
    return advice


def _harmless_cause(facts: Assessment) -> str:
    """A sentence on why the growth might have ended by itself, or "" if nothing suggests that."""
    if facts.rise and facts.rise.is_copying:
        return " Copying ends once each worker has its own copy of all that it touches."
    if facts.rise and facts.rise.may_be_loading:
        return " It held about as much as it had read, so it may have been loading data."
    return ""


def _hourly(facts: Assessment) -> str:
    rise = facts.rise
    if rise and rise.steady and rise.seconds >= LASTING_SECONDS:
        return f" At that rate each further hour takes {format_size(rise.steady * HOUR)}."
    return ""


def _rounded_up(size: float) -> int:
    """Round up to a size that a person would type."""
    unit = GIB if size > 2 * GIB else 64 * MIB
    return math.ceil(size / unit) * unit
