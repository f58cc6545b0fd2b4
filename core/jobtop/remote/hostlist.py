"""Lists of hosts as Slurm writes them: `login,gpu[01-16,20]`."""

import itertools
import math
import re
from collections.abc import Iterable

from jobtop.errors import BadInputError

MAX_HOSTS = 1024  # each costs a process here; a larger fleet is for Prometheus
MAX_NAME = 300  # a DNS name has at most 253 characters, and a user may stand before it

_ENTRY = re.compile(r"(?:\[[^\[\]]*\]|[^,\s])+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?")
# Nothing that a shell acts on, and no part that a program could take for an option.
_NAME = re.compile(r"[\w:](?:[\w.:%-]|[@/](?!-))*", re.ASCII)


def expand(lists: Iterable[str]) -> tuple[str, ...]:
    """The names in these lists, each once and in the order given. Commas and white space separate them."""
    names: dict[str, None] = {}
    for entry in _ENTRY.findall(",".join(lists)):
        parts = _BRACKETS.split(entry)
        choices = [_numbers(part, entry) if odd % 2 else [part] for odd, part in enumerate(parts)]
        _check_count(math.prod(map(len, choices)))
        names.update(dict.fromkeys(_checked("".join(name)) for name in itertools.product(*choices)))
        _check_count(len(names))
    if not names:
        raise BadInputError("--host names no host; write it like a,b or gpu[01-64]")
    return tuple(names)


def _numbers(ranges: str, entry: str) -> list[str]:
    numbers: list[str] = []
    for text in ranges.split(","):
        match = _RANGE.fullmatch(text)
        if not match or (last := int(match[2] or match[1])) < (first := int(match[1])):
            raise BadInputError(f"{entry!r}: {text!r} is not a rising range; write it like gpu[01-16,20]")
        _check_count(len(numbers) + last - first + 1)
        numbers += [str(number).zfill(len(match[1])) for number in range(first, last + 1)]
    return numbers


def _checked(name: str) -> str:
    if len(name) > MAX_NAME:
        raise BadInputError(f"{name[:20]!r}... is no host name: it has over {MAX_NAME} characters")
    if not _NAME.fullmatch(name):
        raise BadInputError(
            f"{name!r} is no host name: one starts with a letter or digit, and may also hold . _ - : % @ /"
        )
    return name


def _check_count(count: int) -> None:
    if count > MAX_HOSTS:
        raise BadInputError(f"that is more than {MAX_HOSTS:,} hosts; for a fleet, use `jobtop metrics`")
