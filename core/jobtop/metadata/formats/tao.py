"""The job records of the NVIDIA TAO Toolkit API, 4 to 5.5. Later versions keep theirs in MongoDB.

Its jobs are Kubernetes pods, so no local process says anything about them. TAO rewrites a running job's
record every 5 to 30 s, and its AutoML controller rewrites `automl_metadata.json` every 4 to 10 s.
"""

import contextlib
import functools
import json
import os
import re
from collections.abc import Collection, Iterator
from datetime import datetime, timezone
from typing import Any, Literal, NamedTuple

from jobtop.metadata import files, liveness
from jobtop.metadata.context import ScanContext
from jobtop.metadata.document import Document, Key, Scalar
from jobtop.metadata.format import Edit, Format, Judgement, Log, Reading
from jobtop.units import MINUTE

ENDED = {"done", "error", "canceled", "paused"}
AUTOML_FILES = {"controller.log", "automl_metadata.json", "experiment_0"}
QUIET_POD = 30 * MINUTE  # a pod may print once an epoch, and may outlive the monitor that watched it
NO_CONTROLLER = "there is no trace of the AutoML controller"
ADVICE = {
    "Error": "Jobs that wait for this one will not start.",
    "Paused": "Paused is the only status that TAO 5.5 resumes. Over a live job, it ends or abandons the pod.",
}

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NAME = re.compile(r"\w[\w.@-]{0,99}")
_TRIAL_END = re.compile(rb'"(FAILURE|SUCCESS)"')


class Job(NamedTuple):
    version: Literal["5.0", "5.3", "5.5"]  # the first that has this layout
    id: str
    owner: str  # the folder of its model, experiment or data set
    folder: str
    log: Log


def read(path: str, context: ScanContext) -> Reading | None:
    if path.endswith("_tmp.json"):
        return None
    data, stat = files.read(path)
    record = Document(data, path)
    if not (status := record.word("status")):
        raise files.UnreadableError("it has no `status`")
    job = _locate(path, record)
    log = job.log
    if status.lower() in ENDED:
        judgement = Judgement("finished", (f"its status is {status}",))
    elif status.lower() != "running":
        judgement = Judgement("unknown", (f"its status is {status}, for which TAO keeps no heartbeat",))
    elif _is_automl(job):
        judgement, log = _judge_automl(job, context)
    else:
        judgement = _judge_plain(job, stat.st_mtime, context)
    # Never Done or Canceled, which would start the jobs that wait for this one on its partial output.
    resumable = job.version == "5.5" and record.word("action").lower() in {"train", "retrain"}
    reset = "Paused" if resumable else "Error"
    return Reading(judgement, tuple(_edits(path, job, record, reset, context)), log, (ADVICE[reset],))


def _locate(path: str, record: Document) -> Job:
    """Find a job's files. No file states TAO's version, so the record's keys and the folders tell it."""
    owner, name = os.path.dirname(os.path.dirname(path)), os.path.basename(path).removesuffix(".json")
    users = f"{os.path.dirname(os.path.dirname(owner))}/users"
    if os.path.isdir(users) and (user := _user(users, owner, name)):
        home = f"{users}/{user}"
        return Job("5.5", name, owner, f"{home}/jobs/{name}", Log(f"{home}/logs/{name}.txt", home))
    log = Log(f"{owner}/logs/{name}.txt", owner)
    return Job("5.3" if "specs" in record.values else "5.0", name, owner, f"{owner}/{name}", log)


def _user(users: str, owner: str, job: str) -> str | None:
    """The user in whose folder 5.5 keeps a job's files, from the index or else from the files."""
    jobs, named = _index(owner)
    if job in jobs and _NAME.fullmatch(named):
        return named
    for user in os.listdir(users):
        if os.path.lexists(f"{users}/{user}/jobs/{job}") or os.path.lexists(f"{users}/{user}/logs/{job}.txt"):
            return user
    return None


def _index(owner: str) -> tuple[frozenset[str], str]:
    """The jobs and the user in 5.5's `metadata.json`. A reset must change that copy too."""
    path = f"{owner}/metadata.json"
    try:
        stat = os.stat(path)
        return _read_index(path, (stat.st_ino, stat.st_ctime_ns, stat.st_size))
    except FileNotFoundError:
        return frozenset(), ""
    except (OSError, files.UnreadableError) as error:
        raise files.UnreadableError(f"{path}: {files.cause(error)}") from None


@functools.lru_cache(maxsize=8)
def _read_index(path: str, _state: tuple[int, int, int]) -> tuple[frozenset[str], str]:
    """Parse `metadata.json`. It is cached, since it grows with the jobs, and each of them needs it."""
    index = Document(files.read(path).data, path)
    jobs = index.get("jobs")
    return frozenset(jobs if isinstance(jobs, dict) else ()), index.word("user_id")


def _is_automl(job: Job) -> bool:
    """Whether a job is AutoML's. Such a record is no heartbeat, so as a plain job it would look dead."""
    try:
        return not AUTOML_FILES.isdisjoint(os.listdir(job.folder))
    except FileNotFoundError:
        return False
    except OSError as error:
        raise files.UnreadableError(f"{job.folder}: {files.cause(error)}") from None


def _judge_plain(job: Job, rewritten: float, context: ScanContext) -> Judgement:
    beat = f"TAO last rewrote the record {context.ago(rewritten)}"
    beating = context.saw_advance(job.folder, rewritten) or context.is_recent(rewritten)
    stopped = not beating and context.has_stopped(rewritten)
    log = liveness.log_end(context, job.log)
    if isinstance(log, str):
        if beating:
            return Judgement("live", (beat,))
        silent = context.now - rewritten > context.config.silence and files.is_missing(job.log.path)
        return Judgement("stale" if silent else "unknown", (beat, log))
    # A record that is newer than a failed log belongs to a job that was resumed, or is being wound up.
    last_word = rewritten <= log.modified + liveness.START_SLACK and (log.failed or not beating)
    if log.mark and (stopped or last_word):
        return Judgement("stale", (log.evidence, beat))
    if beating:
        return Judgement("live", (beat, log.evidence))
    return _unwatched(log, beat, context) if stopped else _late(log, beat, context)


def _late(log: liveness.LogEnd, beat: str, context: ScanContext) -> Judgement:
    if context.is_recent(log.modified) and not log.mark:
        return _unwatched(log, beat, context)
    return Judgement("unknown", (f"{beat}, but its clock may be slow", log.evidence))


def _unwatched(log: liveness.LogEnd, beat: str, context: ScanContext) -> Judgement:
    if context.is_recent(log.modified):
        return Judgement("live", (log.evidence, f"{beat}, so it may not record the job's end"))
    if context.now - log.modified > max(QUIET_POD, context.config.heartbeat_timeout):
        return Judgement("stale", (beat, log.evidence))
    return Judgement("unknown", (f"{beat}, but the pod may still be training", log.evidence))


def _judge_automl(job: Job, context: ScanContext) -> tuple[Judgement, Log]:
    within = job.log.within
    number = _optional(f"{job.folder}/current_rec.json", within)
    number = number if isinstance(number, int) else _last_trial(job)
    name, source = _automl_log(job, number)
    log = liveness.log_end(context, source, name)
    heartbeat = files.modified(f"{job.folder}/automl_metadata.json")
    active = heartbeat or files.modified(f"{job.folder}/controller.log")
    beat = f"the AutoML controller last wrote {context.ago(active)}" if active else NO_CONTROLLER
    beating = heartbeat is not None and (
        context.saw_advance(job.folder, heartbeat) or context.is_recent(heartbeat)
    )
    if isinstance(log, str):
        return Judgement("live" if beating or context.is_recent(active) else "unknown", (beat, log)), source
    if beating and log.failed and _is_awaited(job, number, log, context):
        waiting = "the AutoML controller is alive and still waits for that trial, and no edit will stop it"
        return Judgement("blocked", (log.evidence, waiting, *_calls(job))), source
    if beating or (context.is_recent(active) and not log.mark):
        return Judgement("live", (beat, log.evidence)), source
    if heartbeat and not context.has_stopped(heartbeat):
        return _late(log, beat, context), source
    return Judgement("stale", (log.evidence, beat)) if log.mark else _unwatched(log, beat, context), source


def _automl_log(job: Job, number: int) -> tuple[str, Log]:
    """The name and path of the most specific log there is. A trial whose pod has not started has none."""
    paths = {
        f"the log of trial {number}": f"{job.folder}/experiment_{number}/log.txt",
        "the log": job.log.path,
        "the controller's log": f"{job.folder}/controller.log",
    }
    name = next((name for name, path in paths.items() if not files.is_missing(path)), "the log")
    return name, job.log._replace(path=paths[name])


def _last_trial(job: Job) -> int:
    number = 0
    while os.path.isdir(f"{job.folder}/experiment_{number + 1}"):
        number += 1
    return number


def _is_awaited(job: Job, number: int, log: liveness.LogEnd, context: ScanContext) -> bool:
    """Whether the controller still waits for a trial.

    It reads only `status.json`, which a crash leaves unwritten.
    """
    trials = _optional(f"{job.folder}/controller.json", job.log.within)
    trial = trials[number] if isinstance(trials, list) and 0 <= number < len(trials) else None
    if isinstance(trial, dict) and str(trial.get("status")).lower() in {"success", "failure"}:
        return False
    with contextlib.suppress(OSError, files.UnreadableError):
        reported = files.tail(f"{job.folder}/experiment_{number}/status.json", job.log.within)
        return not (_TRIAL_END.search(reported.data) and context.is_recent(log.modified))
    return True


def _calls(job: Job) -> Iterator[str]:
    *_, account, kind, owner = ("", "", *job.owner.split("/"))
    stop = "pause" if job.version == "5.5" else "cancel"  # 5.5 resumes only what was paused
    route = {
        "5.0": f"user/{account}/{kind.removesuffix('s')}/{owner}/job/{job.id}/",
        "5.3": f"users/{account}/{kind}/{owner}/jobs/{job.id}:",
        "5.5": f"orgs/{account}/{kind}/{owner}/jobs/{job.id}:",
    }[job.version]
    yield f"{stop} it: POST /api/v1/{route}{stop}"
    yield f"then resume it: POST /api/v1/{route}resume"
    if stop == "pause":
        yield f"or give it up: POST /api/v1/{route}cancel"


def _edits(path: str, job: Job, record: Document, status: str, context: ScanContext) -> Iterator[Edit]:
    values: dict[Key, Scalar] = {("status",): status}
    if "last_modified" in record.values:
        now = datetime.fromtimestamp(context.now, timezone.utc).replace(tzinfo=None)
        values |= {("last_modified",): now.isoformat()}
    yield Edit(path, values, None if job.version == "5.0" else f"{path.removesuffix('.json')}_lock.lock")
    if job.version == "5.5" and job.id in _index(job.owner)[0]:
        index = f"{job.owner}/metadata"
        yield Edit(f"{index}.json", {("jobs", job.id, "status"): status}, f"{index}_lock.lock")


def _optional(path: str, within: str) -> Any:
    """A JSON file beside the record, or None if it cannot be read."""
    try:
        return json.loads(files.read(path, within).data)
    except (OSError, ValueError, RecursionError):
        return None


def _job_folders(_folder: str, names: Collection[str]) -> list[str]:
    return list(filter(_ID.fullmatch, names)) if "jobs_metadata" in names else []


FORMAT = Format("tao", "jobs_metadata/*.json", read, _job_folders)
