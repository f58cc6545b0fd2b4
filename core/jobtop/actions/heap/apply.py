"""Runs the census in every target at once."""

from jobtop.actions.heap import HeapOutcome, HeapPlan
from jobtop.errors import RefusedError


def apply_plan(plan: HeapPlan) -> HeapOutcome:
    raise RefusedError("the hook cannot run a census yet")
