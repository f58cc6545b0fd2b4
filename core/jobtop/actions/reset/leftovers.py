"""The resets to offer after a kill."""

import contextlib
from collections.abc import Callable, Collection, Mapping

from jobtop.actions.reset import ResetPlan, ResetRequest
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample.process import ProcessId
from jobtop.sample.tick import MetadataFile


def leftovers(
    before: Mapping[str, tuple[MetadataFile, ...]],
    ended: Collection[ProcessId],
    plan: Callable[[ResetRequest], ResetPlan],
) -> list[ResetPlan]:
    """A plan for each file that the ended processes owned before the kill, and that is stale now."""
    gone = set(ended)
    owned = {file.path: file for files in before.values() for file in files if gone.intersection(file.owners)}
    plans = []
    for file in owned.values():
        with contextlib.suppress(RefusedError, BadInputError):  # the job tidied up, or some of it lives on
            plans.append(plan(ResetRequest(file.path, owners=file.owners)))
    return plans
