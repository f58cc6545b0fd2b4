"""Sizes and durations, as people type and read them."""

import math
import re

from jobtop.errors import BadInputError
from jobtop.patterns import pattern

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MINUTE, HOUR, DAY = 60, 3600, 86400
IMMINENT = 5  # seconds; a few ticks

_PREFIXES = "KMGTP"
_NUMBER = r"(\d{1,20}(?:\.\d*)?|\.\d+)"
_SIZE = pattern(rf"\s*{_NUMBER}\s*(?:([{_PREFIXES}])i?)?b?\s*", re.IGNORECASE)
_DURATION = pattern(rf"\s*{_NUMBER}\s*([a-z]*)\s*", re.IGNORECASE)
_TIME_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: ["ms"],
        1: ["", "s", "sec", "secs", "second", "seconds"],
        MINUTE: ["m", "min", "mins", "minute", "minutes"],
        HOUR: ["h", "hr", "hrs", "hour", "hours"],
        DAY: ["d", "day", "days"],
    }.items()
    for name in names
}


def parse_size(text: str) -> int:
    """Bytes in `64G`, `64GiB`, `64Gi`, `64gb` or `1.5T`, always in powers of 1024."""
    match = _SIZE.fullmatch(text)
    if not match:
        raise BadInputError(f"{text!r} is not a size; write it like 512M, 64G or 1.5T")
    power = _PREFIXES.lower().index(match[2].lower()) + 1 if match[2] else 0
    return int(float(match[1]) * (1 << 10 * power))


def parse_duration(text: str) -> float:
    """Seconds in `90`, `90s`, `10m`, `2 hours` or `1d`."""
    match = _DURATION.fullmatch(text)
    if not match or match[2].lower() not in _TIME_UNITS:
        raise BadInputError(f"{text!r} is not a duration; write it like 30s, 10m, 2h or 1d")
    return float(match[1]) * _TIME_UNITS[match[2].lower()]


def format_size(size: float) -> str:
    """A size in at most five characters: `0`, `12M`, `1.2G`, `38.1G`, `212G`."""
    if size < KIB:
        return f"{size:.0f}B" if size >= 1 else "0"
    for prefix in _PREFIXES:  # noqa: B007
        size /= 1024
        if size < 999.5:
            break
    decimals = size < (9.95 if prefix in "KM" else 99.95)
    return (f"{size:.1f}".removesuffix(".0") if decimals else f"{size:.0f}") + prefix


def format_duration(seconds: float) -> str:
    """A duration, as precise as a person needs: `45s`, `42m`, `3.5h`, `30h`, `4d`."""
    if seconds < 99.5:
        return f"{max(seconds, 0):.0f}s"
    if seconds < 99.5 * MINUTE:
        return f"{seconds / MINUTE:.0f}m"
    if seconds < 9.95 * HOUR:
        return f"{seconds / HOUR:.1f}".removesuffix(".0") + "h"
    if seconds < 3 * DAY:
        return f"{seconds / HOUR:.0f}h"
    return f"{seconds / DAY:.0f}d"


def format_growth(rate: float) -> str:
    """Bytes a second as `410M/min`, or by the hour when a minute holds too little."""
    if rate * MINUTE >= MIB:
        return f"{format_size(rate * MINUTE)}/min"
    return f"{format_size(rate * HOUR)}/h"


def format_count_growth(rate: float) -> str:
    """Things a second as `1,500/min`, or by the hour when a minute holds too few."""
    count, unit = (rate * MINUTE, "min") if rate * MINUTE >= 1 else (rate * HOUR, "h")
    return f"{float(f'{count:.2g}'):,.{int(count < 9.95)}f}".removesuffix(".0") + f"/{unit}"


def format_range(earliest: float, latest: float | None) -> str:
    """A range of durations: `35-55m`, `50m to 2h`, or `35m or later`."""
    first = format_duration(earliest)
    if latest is None:
        return f"{first} or later"
    last = format_duration(latest)
    if first[-1] != last[-1]:
        unit = {"m": MINUTE, "h": HOUR, "d": DAY}.get(last[-1], 1)
        return f"{first} to {last}" if earliest < unit else f"{math.floor(earliest / unit)}-{last}"
    if first == last:
        unit, name = {"m": (1, "s"), "h": (MINUTE, "m"), "d": (HOUR, "h")}.get(last[-1], (1, "s"))
        return f"{math.floor(earliest / unit)}-{math.ceil(latest / unit)}{name}"
    return f"{first[:-1]}-{last}"


def format_estimate(seconds: float) -> str:
    """A forecast time: `~42m`, or `<5s` when it is too near to put a number on."""
    return f"<{IMMINENT}s" if seconds < IMMINENT else f"~{format_duration(seconds)}"


def format_estimate_range(seconds: float, earliest: float, latest: float | None) -> str:
    """A forecast time with its range, as in `~42m (35-55m)`."""
    if latest is not None and latest < IMMINENT:
        return format_estimate(seconds)
    return f"{format_estimate(seconds)} ({format_range(earliest, latest)})"
