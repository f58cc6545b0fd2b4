"""The kinds of value that settings share."""

import math

from msgspec import Struct

from jobtop.units import parse_duration, parse_size


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table in the config. Each field's `Meta(description=...)` is its comment in `jobtop config`."""


class Size(int):
    """Bytes, written as a number or like "64G"."""


class Duration(float):
    """Seconds, written as a number or like "10m"."""


def decode(kind: type, value: object) -> Size | Duration:
    if isinstance(value, str):
        value = parse_size(value) if kind is Size else parse_duration(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError(f"{value!r} is not a {kind.__name__.lower()}")
    return Size(value) if kind is Size else Duration(value)
