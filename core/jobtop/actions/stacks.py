"""Reads stacks for a user who asks. It changes nothing, so it does not pass the gate."""

from jobtop.sample import ProcessId, ProcessStacks
from jobtop.sources.process.stacks import read_stacks


def stacks_of(processes: tuple[ProcessId, ...], seconds: float) -> tuple[ProcessStacks, ...]:
    return read_stacks(processes, seconds)
