"""Reads a moment in any of the ways that tools and people write one."""

import re
import time
from datetime import datetime, timezone

_NUMBER = re.compile(r"[0-9]{9,19}(\.[0-9]*)?")
_TIME_OF_DAY = re.compile(r"[0-9][:T][0-9]")
_LATEST_EPOCH = 1e10  # the year 2286: a larger number counts milliseconds, microseconds or nanoseconds
_MAX_LENGTH = 100


def moment(text: str, now: float, *, utc: bool = False) -> float | None:
    """Seconds since the epoch, or None if the text names no day and time.

    Where it is ambiguous (UTC or local time, or 01/02/2026) this is the latest reading that is not in the
    future, which errs toward a job being alive.
    """
    if _NUMBER.fullmatch(text):
        seconds = float(text)
        while seconds > _LATEST_EPOCH:
            seconds /= 1000
        return seconds
    if len(text) > _MAX_LENGTH or not _TIME_OF_DAY.search(text):
        return None
    try:
        readings = [seconds for when in _parse(text) for seconds in _in_each_zone(when, utc)]
    except (ValueError, OverflowError):
        return None
    return max((seconds for seconds in readings if seconds <= now), default=min(readings))


def _parse(text: str) -> list[datetime]:
    try:
        return [datetime.fromisoformat(text)]
    except ValueError:
        from dateutil import parser  # much slower

        orders = (False,) if text[:4].isdigit() else (False, True)
        return [parser.parse(text, dayfirst=dayfirst, tzinfos=_offset) for dayfirst in orders]


def _offset(zone: str | None, seconds: int | None) -> int | None:
    """A zone's offset. A name like CST is refused, since it means different things in different places."""
    if seconds is None and zone and zone not in time.tzname:
        raise ValueError(zone)
    return seconds


def _in_each_zone(when: datetime, utc: bool) -> list[float]:
    if when.tzinfo:
        return [when.timestamp()]
    as_utc = when.replace(tzinfo=timezone.utc).timestamp()
    return [as_utc] if utc else [as_utc, when.timestamp()]
