"""Lets small processes that barely run wait for a turn, on a busy node whose screen does not show them.

A process cannot do much without CPU time, and its clock tells how much it has had at no further cost.
"""

from collections.abc import Collection, Mapping
from itertools import filterfalse
from typing import NamedTuple

from jobtop.sample.process import ProcessSample
from jobtop.units import MIB

CROWD = 100  # processes that ran in one tick; fewer cost too little to be worth it
TURN_SECONDS = 10  # the longest wait
MAX_CPU_NS = 2_000_000  # since its last read: a fifth of the step in which `stat` counts CPU time
LARGE = 64 * MIB
YOUNG_SECONDS = 3  # a new process may be about to exec, or to set its title and its limits


class _Turn(NamedTuple):
    cpu_ns: int  # when it was last read
    until: float
    peak: int  # of its RSS


class Turns:
    """Chooses which of the processes that ran are read now. Without a `focus`, all of them are."""

    def __init__(self) -> None:
        self.focus: Collection[int] | None = None  # the pids that never wait
        self._aside: set[int] = set()  # ran in a crowd at this tick, and are not in focus
        self._waiting: set[int] = set()
        self._turns: dict[int, _Turn] = {}

    def due(self, moved: Mapping[int, int], now: float) -> list[int]:
        """The pids to read, given the CPU time of each that ran, which is negative where it is unknown.

        One that was waiting and has not run again is read too, since it may have stopped or exited.
        """
        focus, turn_of, waited = self.focus, self._turns.get, self._waiting
        self._aside = set() if focus is None or len(moved) <= CROWD else moved.keys() - focus
        self._waiting = waiting = {
            pid
            for pid in self._aside
            if (turn := turn_of(pid)) and now < turn.until and 0 < moved[pid] - turn.cpu_ns < MAX_CPU_NS
        }
        return [*filterfalse(waiting.__contains__, moved), *waited.difference(moved)]

    def is_waiting(self, pid: int) -> bool:
        return pid in self._waiting

    def is_minor(self, process: ProcessSample, now: float) -> bool:
        """Whether a process is one of a crowd, and neither in focus, large nor new."""
        return process.pid in self._aside and _is_small_and_settled(process, now)

    def note(self, process: ProcessSample, cpu_ns: int, now: float) -> None:
        """Give a process that has just been read its next turn."""
        if self.focus is None:
            return
        last = self._turns.get(process.pid)
        peak = max(process.rss, last.peak if last else 0)
        may_leak = last and peak > last.peak
        may_wait = process.state == "sleeping" and not may_leak and _is_small_and_settled(process, now)
        wait = TURN_SECONDS - (now + process.pid) % TURN_SECONDS  # which spreads the turns over the ticks
        self._turns[process.pid] = _Turn(cpu_ns, now + wait if may_wait else now, peak)

    def forget(self, pid: int) -> None:
        self._turns.pop(pid, None)
        self._waiting.discard(pid)


def _is_small_and_settled(process: ProcessSample, now: float) -> bool:
    return process.rss < LARGE and now - process.start_time > YOUNG_SECONDS
