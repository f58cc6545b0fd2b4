"""The `run.json` of Sacred's FileStorageObserver. Its times are UTC, and it beats every 10 s."""

import os
from datetime import datetime, timezone

from jobtop.metadata import dates, files, heartbeats, liveness, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.document import Document
from jobtop.metadata.format import Edit, Format, Judgement, Log, Reading
from jobtop.metadata.owners import Processes

ENDED = {"COMPLETED", "FAILED", "INTERRUPTED", "TIMEOUT"}
USUAL_BEAT = 10
MISSED_BEATS = 5  # for a run that was told to beat seldom


def read(path: str, context: ScanContext) -> Reading | None:
    data, stat = files.read(path)
    run = Document(data, path)
    status = run.word("status").upper()
    if not status or not run.values.keys() & {"experiment", "heartbeat"}:
        return None
    log = Log(f"{os.path.dirname(path)}/cout.txt", os.path.dirname(path))
    if status in ENDED:
        return Reading(Judgement("finished", (f"its status is {status}",)), log=log)
    beat = run.word("heartbeat") or run.word("start_time")
    active = dates.moment(beat, context.now + context.config.heartbeat_timeout, utc=True) or stat.st_mtime
    if status == "RUNNING":
        judgement = _judge(path, run, stat, active, context)
    else:
        judgement = Judgement("unknown", (f"its status is {status}, for which Sacred keeps no heartbeat",))
    stopped = datetime.fromtimestamp(min(active, context.now), timezone.utc).replace(tzinfo=None).isoformat()
    return Reading(judgement, (Edit(path, {("status",): "INTERRUPTED", ("stop_time",): stopped}),), log)


def _judge(path: str, run: Document, stat: os.stat_result, active: float, context: ScanContext) -> Judgement:
    host = run.word("host", "hostname")
    sign = "its last heartbeat was" if run.word("heartbeat") else "it has had no heartbeat since it started"
    beat = f"{sign} {context.ago(active)}" + (f", on {host}" if host else "")
    here = context.index.is_named(host)
    running, suspects = _running(run, stat.st_uid, active, context) if here else ((), ())
    if dead := context.owners.saw_die(context, path, running, active):
        return Judgement("stale", (f"jobtop saw its process end ({liveness.pids(dead)})", beat), dead)
    interval = _beat_interval(run)
    ours = here and context.index.is_unique_name(host)
    pulse = heartbeats.by_heartbeat(
        context, path, active, stat.st_mtime, timeout=MISSED_BEATS * interval, same_clock=ours
    )
    if pulse.verdict != "stale":
        return Judgement(pulse.verdict, (beat, *pulse.evidence), running)
    if suspects:
        stopped = f"its script is running as {liveness.pids(suspects)}, which may be stopped"
        return Judgement("unknown", (beat, stopped), running)
    if not interval and context.now - active <= context.config.silence:
        return Judgement("unknown", ("it was started with its heartbeat turned off", beat))
    return Judgement("stale", (beat,))


def _running(run: Document, uid: int, active: float, context: ScanContext) -> tuple[Processes, Processes]:
    """The processes that run its script for its user and had started in time, and all that may have."""
    script = os.path.join(run.word("experiment", "base_dir"), run.word("experiment", "mainfile"))
    started = dates.moment(run.word("start_time"), context.now, utc=True) or active
    same = [
        python.process
        for python in context.index.pythons
        if python.uid == uid
        and (
            any(os.path.normpath(os.path.join(python.folder, word)) == script for word in python.arguments)
            or python.may_run_as_module(script)
        )
    ]
    return owners.started_by(context, same, started)


def _beat_interval(run: Document) -> float:
    try:
        return float(run.word("meta", "options", "--beat-interval"))
    except ValueError:
        return USUAL_BEAT


FORMAT = Format("sacred", "run.json", read)
