"""Runs the census in every target at once."""

import threading
import time

from msgspec.structs import replace

from jobtop.actions.heap import HeapOutcome, HeapPlan, ProcessMemory
from jobtop.actions.heap.describing import describe, uncounted
from jobtop.actions.heap.lines import Source
from jobtop.actions.heap.planning import with_room
from jobtop.actions.heap.verdict import Verdict
from jobtop.actions.heap.watching import MIN_COUNTS, MODULE, StoppedError, Watch, size_of
from jobtop.actions.heap.wording import safe
from jobtop.actions.inject import Route
from jobtop.actions.inject.session import PendingError, Session
from jobtop.background import in_parallel
from jobtop.errors import BadInputError, RefusedError
from jobtop.sources.linux.procfs import Procfs

OVERTIME = 1.35  # as a share of the time: when one more count is taken, if the others leave a doubt

_stops: dict[str, threading.Event] = {}  # by the id of a plan


def apply_plan(plan: HeapPlan) -> HeapOutcome:
    stop = _stops.setdefault(plan.id, threading.Event())  # a stop can arrive before its census
    if plan.stops:
        stop.set()
        return HeapOutcome(())
    try:
        return _run(plan, stop)
    except StoppedError:
        return HeapOutcome(())
    finally:
        _stops.pop(plan.id, None)


def _run(plan: HeapPlan, stop: threading.Event) -> HeapOutcome:
    if stop.is_set():
        raise StoppedError
    routes, short = with_room(plan.targets)

    def attempt(route: Route) -> ProcessMemory | RefusedError | None:
        try:
            return _census(route, plan.seconds, stop)
        except RefusedError as refusal:
            return refusal
        except ProcessLookupError:
            return None

    results = in_parallel(attempt, routes, stop=stop)
    memory = [result for result in results if isinstance(result, ProcessMemory)]
    reasons = short + [safe(str(each)) for each in results if isinstance(each, RefusedError)]
    if not memory:
        raise RefusedError(reasons[-1]) if reasons else BadInputError("every process has ended")
    memory.sort(key=lambda entry: entry.order)
    return HeapOutcome(tuple(memory), (*plan.skipped, *reasons))


def _census(route: Route, seconds: float, stop: threading.Event) -> ProcessMemory:
    process, trouble, gained = route.process, "", 0
    began, before = time.monotonic(), size_of(Procfs(), process).resident
    with Session(route, MODULE) as session:
        watch = Watch(session, process, seconds, stop)
        try:
            watch.run()
            if Verdict(watch.readings).in_doubt and watch.elapsed < OVERTIME * seconds:
                watch.count_at(OVERTIME * seconds)
        except PendingError as error:
            trouble = str(error)
            if not watch.loaded:  # or else the growth could be the census's own
                gained = size_of(Procfs(), process).resident - before
        except ProcessLookupError:
            trouble = "it ended meanwhile"
        except (StoppedError, RefusedError):
            watch.unload()
            raise
        seconds_taken = time.monotonic() - began
        watch.unload()
    if len(watch.readings.counts) < MIN_COUNTS:
        found = uncounted(process.pid, trouble, gained, seconds_taken)
    else:
        found = describe(
            Verdict(watch.readings), process.pid, Source(process, watch.readings.counts[-1].files)
        )
    return replace(found, name=route.name, start_time=process.start_time)
