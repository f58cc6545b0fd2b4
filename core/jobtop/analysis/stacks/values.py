"""Compares the local variables of processes that are in the same function."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jobtop.analysis.stacks.merge import Group, Member, Role
from jobtop.analysis.stacks.wording import named
from jobtop.sample.stacks import Frame, Local

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_COUNT = re.compile(r"-?\d+")
_IDENTITY = re.compile(r"rank|node|device|gpu|pid|seed", re.IGNORECASE)  # these differ in a healthy job too


class Difference(NamedTuple):
    """A variable that has different values in different processes."""

    file: str
    function: str
    name: str
    values: dict[str, list[Member]]  # the rarest first

    @property
    def odd(self) -> list[Member]:
        """The few processes whose count, such as a step, is not the one that most of them share."""
        *others, most = self.values.values()
        odd = [member for members in others for member in members]
        is_count = all(map(_COUNT.fullmatch, self.values)) and not _IDENTITY.search(self.name)
        return odd if is_count and len(most) > len(odd) else []

    def skipped(self, skips: Mapping[Member, Iterable[Frame]]) -> str:
        """Where the odd processes may have left out a turn, if they are ahead and only one place fits."""
        *others, most = self.values
        if not self.odd or any(int(value) < int(most) for value in others):
            return ""
        here = self.file, self.function
        lines = {f.line for member in self.odd for f in skips.get(member, ()) if (f.file, f.function) == here}
        if len(lines) != 1:
            return ""
        return f"{named(self.odd)} may have skipped a turn at {os.path.basename(self.file)}:{lines.pop()}"

    def __str__(self) -> str:
        values = (", and " if len(self.values) == 2 else "; ").join(
            f"{value} in {named(members)}" for value, members in self.values.items()
        )
        return f"{self.name} is {values}"


def differences(values: Mapping[Member, Iterable[Local]]) -> list[Difference]:
    """The variables that differ between ranks or between workers, first those that single out a few."""
    found: dict[tuple[bool, str, str, str], dict[Member, str]] = {}
    for member, variables in values.items():
        for local in variables:
            key = member.is_peer, local.file, local.function, local.name
            found.setdefault(key, {}).setdefault(member, _ADDRESS.sub("", local.value))
    differing = []
    for (_, file, function, name), by_member in found.items():
        counts = Counter(by_member.values())
        if len(counts) > 1:
            rarest = sorted(counts, key=counts.__getitem__)
            holders = {value: [m for m in by_member if by_member[m] == value] for value in rarest}
            differing.append(Difference(file, function, name, holders))
    return sorted(differing, key=lambda it: (not it.odd, len(it.odd), len(it.values)))


def split(groups: Sequence[Group], found: Sequence[Difference]) -> Iterator[Group]:
    """The groups, with the odd ranks set apart where all wait at the same place."""
    first, *rest = groups
    odd = found[0].odd if found and first.role <= Role.PEER and first.still else []
    apart = tuple(placed for placed in first.placed if placed.member in odd)
    if apart and len(apart) < len(first.placed):
        yield first._replace(placed=apart)
        first = first._replace(placed=tuple(placed for placed in first.placed if placed.member not in odd))
    yield from (first, *rest)
