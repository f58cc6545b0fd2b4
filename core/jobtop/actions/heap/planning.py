"""Picks the processes that can take a census, and says why the others cannot."""

from jobtop.actions.heap import HeapPlan, HeapRequest
from jobtop.errors import RefusedError


def make_plan(request: HeapRequest) -> HeapPlan:
    raise RefusedError("the hook cannot run a census yet")
