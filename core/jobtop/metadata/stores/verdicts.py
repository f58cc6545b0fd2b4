"""Judges each run of a store, and the store by its runs."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from jobtop.metadata import files, liveness
from jobtop.metadata.context import ScanContext
from jobtop.metadata.format import Judgement
from jobtop.metadata.stores import database, journal, schemas
from jobtop.metadata.stores.run import Run
from jobtop.metadata.stores.suspects import Suspects
from jobtop.sample.process import ProcessId
from jobtop.sample.tick import Verdict
from jobtop.text import counted
from jobtop.units import format_duration

MAX_LISTED = 10
_ORDER: tuple[Verdict, ...] = ("stale", "unknown", "live")


class JudgedRun(NamedTuple):
    run: Run
    verdict: Verdict
    evidence: str
    owners: tuple[ProcessId, ...] = ()
    forceable: bool = False  # it is not proven over, but no process can be running it


def read_runs(path: str, format: str, now: float) -> list[Run]:
    """The runs that say that they are running. Raises OSError or UnreadableError."""
    if format == journal.FORMAT:
        return journal.runs(path, now)
    return database.read(path, lambda connection: schemas.SCHEMAS[format].runs(connection, now))


def judge_runs(path: str, format: str, context: ScanContext) -> list[JudgedRun]:
    """The running runs with their verdicts, the stale ones first."""
    with files.pinned(path, os.path.dirname(path)) as pin:
        real = os.readlink(pin)
    if not (runs := read_runs(real, format, context.now)):
        return []
    suspects = Suspects(context, real, runs, format)
    found = [suspects.of(run) for run in runs]
    deaths = context.owners.deaths(context, path, [process for each in found for process in each])
    written = database.written(real)
    rivals = Counter(each for run, each in zip(runs, found, strict=True) if not run.nested)
    judged = [
        _may_be_alive(run, processes, rivals[processes], written, context)
        if processes
        else _judge(run, suspects, deaths, written, format, context)
        for run, processes in zip(runs, found, strict=True)
    ]
    return sorted(judged, key=lambda each: _ORDER.index(each.verdict))


def summary(judged: list[JudgedRun]) -> Judgement:
    """A store's verdict, which is that of its most urgent run."""
    if not judged:
        return Judgement("finished", ("nothing in it says that it is running",))
    evidence = [
        f"{each.run.name}{f' is {each.verdict}' * (len(judged) > 1)}: {each.evidence}"
        for each in judged[:MAX_LISTED]
    ]
    if rest := judged[MAX_LISTED:]:
        stale = sum(each.verdict == "stale" for each in rest)
        evidence.append(f"and {counted(len(rest), 'more run')}, of which {stale:,} stale")
    owners = tuple(dict.fromkeys(owner for each in judged for owner in each.owners))
    return Judgement(judged[0].verdict, tuple(evidence), owners)


def _may_be_alive(
    run: Run, processes: tuple[ProcessId, ...], rivals: int, written: float, context: ScanContext
) -> JudgedRun:
    active = min(run.active, written)
    # With more runs than processes, some may be dead, and nothing says which.
    doubt = f" (or another of {rivals:,})" if rivals > len(processes) and not run.heartbeat else ""
    evidence = f"{liveness.pids(processes)} may be running it{doubt}; {_last_sign(run, active, context)}"
    return JudgedRun(
        run, "live" if context.is_recent(active) and not doubt else "unknown", evidence, processes
    )


def _judge(
    run: Run,
    suspects: Suspects,
    deaths: Mapping[ProcessId, float],
    written: float,
    format: str,
    context: ScanContext,
) -> JudgedRun:
    """Judge a run that no process here can be running."""
    active, silence = min(run.active, written), format_duration(context.config.silence)
    sign = _last_sign(run, active, context)
    elsewhere = (
        "its artifacts go to a server, whose clients may be anywhere" if run.served else suspects.elsewhere
    )
    if not elsewhere:
        boot = context.now - context.index.procfs.clock()
        if dead := tuple(p for p, death in deaths.items() if boot + p.start_time - 1 <= run.active <= death):
            return JudgedRun(
                run, "stale", f"jobtop saw its process end ({liveness.pids(dead)}); {sign}", dead
            )
        if run.bound:
            return JudgedRun(run, "stale", f"no process that could be running it is left; {sign}")
    elif not run.heartbeat and format != schemas.MLFLOW.format:
        # What a trial reports carries no time, so any write to the store may be its.
        active, sign = written, f"the store was last written {context.ago(written)}"
    if run.heartbeat and context.has_stopped(active):
        return JudgedRun(run, "stale", sign)
    if context.now - active > context.config.silence:
        return JudgedRun(run, "stale", f"{sign}, which is past the {silence} of silence allowed")
    if not elsewhere:
        later = f"a later one may still finish it, so it is stale after {silence} of silence"
        return JudgedRun(run, "unknown", f"no process is running it, but {later}; {sign}", forceable=True)
    if context.is_recent(run.active):
        return JudgedRun(run, "live", f"{sign}, and {elsewhere}")
    wait = "when its heartbeat has stopped" if run.heartbeat else f"after {silence} of silence"
    return JudgedRun(run, "unknown", f"{sign}, and {elsewhere}; it is stale {wait}")


def _last_sign(run: Run, active: float, context: ScanContext) -> str:
    what = "its last heartbeat was" if run.heartbeat else "its last sign of life was"
    return f"{what} {context.ago(active)}"
