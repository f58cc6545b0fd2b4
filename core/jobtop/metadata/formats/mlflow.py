"""A run's `meta.yaml` in MLflow's file store. It has no host, pid or heartbeat, only what the run logs."""

import contextlib
import os
import re
from collections.abc import Collection
from urllib.parse import unquote

from jobtop.metadata import dates, files, liveness, owners
from jobtop.metadata.context import ScanContext
from jobtop.metadata.document import Document
from jobtop.metadata.format import Edit, Format, Judgement, Reading
from jobtop.metadata.owners import Processes
from jobtop.metadata.process_index import Python
from jobtop.units import format_duration

STATUSES = {"1": "RUNNING", "2": "SCHEDULED", "3": "FINISHED", "4": "FAILED", "5": "KILLED"}
KILLED = 5  # the word would make MLflow fail to search the whole experiment
RUN_FOLDERS = ("artifacts", "inputs", "metrics", "outputs", "params", "tags")

_RUN_ID = re.compile(r"[0-9a-f]{32}")


def read(path: str, context: ScanContext) -> Reading | None:
    folder = os.path.dirname(path)
    try:
        data, stat = files.read(path)
        run = Document(data, path)
    except (OSError, files.UnreadableError):
        if _is_in_store(folder):
            raise
        return None  # conda and others have a meta.yaml too
    if not _is_run(run):
        return None
    status = run.word("status").upper() or "RUNNING"
    status = STATUSES.get(status, status)
    if status in {"FINISHED", "FAILED", "KILLED"}:
        return Reading(Judgement("finished", (f"its status is {status}",)))
    started = dates.moment(run.word("start_time"), context.now) or 0
    active = max(stat.st_mtime, started, _last_logged(folder))
    if status == "RUNNING":
        judgement = _judge(path, stat.st_uid, active, context)
    else:
        judgement = Judgement("unknown", (f"its status is {status}, so it may not have started yet",))
    return Reading(judgement, (Edit(path, {("status",): KILLED, ("end_time",): int(active * 1000)}),))


def _is_in_store(folder: str) -> bool:
    return "/mlruns/" in folder or bool(_RUN_ID.fullmatch(os.path.basename(folder)))


def _is_run(run: Document) -> bool:
    """Whether a `meta.yaml` is a run's, and not an experiment's or a model's.

    A torn one lacks its last keys.
    """
    keys = run.values.keys()
    if not keys & {"run_id", "run_uuid", "artifact_uri"} or keys & {"model_id", "version"}:
        return False
    if not keys & {"status", "user_id"}:
        raise files.UnreadableError("it is torn: it ends before its status")
    return run.word("lifecycle_stage").lower() != "deleted"


def _judge(path: str, uid: int, active: float, context: ScanContext) -> Judgement:
    logged, silence = f"the run last logged {context.ago(active)}", format_duration(context.config.silence)
    running, same_script = _script_processes(path, uid, active, context)
    dead = context.owners.saw_die(context, path, running, active)
    if dead and context.index.is_local(path):
        return Judgement("stale", (f"jobtop saw its process end ({liveness.pids(dead)})", logged), dead)
    whose = "its script" if running else "a script of the same name"
    script = (f"{whose} is running as {liveness.pids(same_script)}",) if same_script else ()
    if dead:
        ended = (
            f"{liveness.pids(dead)} ran its script and has ended, but {liveness.may_be_shared(context, path)}"
        )
        script = (ended,)
    if context.now - active > context.config.silence and not same_script:
        return Judgement("stale", (f"{logged}, which is past the {silence} of silence allowed", *script))
    if context.is_recent(active) and not dead:
        return Judgement("live", (logged, *script), running)
    why = f"MLflow records no host, pid or heartbeat; a run that is gone is stale after {silence} of silence"
    return Judgement("unknown", (logged, *script, why), running)


def _script_processes(
    path: str, uid: int, active: float, context: ScanContext
) -> tuple[Processes, Processes]:
    """The run's own processes, and all that may be: its user's, with its script's name, and started in time.

    More than the name must tie the first kind to the run, since many scripts are called train.py.
    """
    pythons = [python for python in context.index.pythons if python.uid == uid]
    script = ""
    if pythons:
        with contextlib.suppress(OSError, files.UnreadableError):
            script = os.fsdecode(files.read(f"{os.path.dirname(path)}/tags/mlflow.source.name").data)
    same = [p for p in pythons if script and (script in p.arguments or p.may_run_as_module(script))]
    surely, perhaps = owners.started_by(context, [python.process for python in same], active)
    same = [python for python in same if python.id in surely]
    tied = any(
        (os.path.isabs(script) and script in p.arguments) or _uses_store(p, path, context) for p in same
    )
    return surely if tied else (), perhaps


def _uses_store(python: Python, path: str, context: ScanContext) -> bool:
    uri = unquote(context.index.variable(python.id.pid, "MLFLOW_TRACKING_URI"))
    store = os.path.join(python.folder, uri.removeprefix("file:").removeprefix("//") or "mlruns")
    return files.is_inside(path, os.path.normpath(store))


def _last_logged(run: str) -> float:
    """When a run last logged.

    Metrics are appended to files; an artifact, parameter or tag changes its folder.
    """
    times = [files.modified(f"{run}/{name}") or 0 for name in ("artifacts", "params", "tags")]
    folders = [] if os.path.islink(f"{run}/metrics") else [f"{run}/metrics"]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    times.append(entry.stat(follow_symlinks=False).st_mtime)
    return max(times)


def _run_folders(folder: str, names: Collection[str]) -> tuple[str, ...]:
    return RUN_FOLDERS if "meta.yaml" in names and _is_in_store(folder) else ()


FORMAT = Format("mlflow", "meta.yaml", read, _run_folders)
