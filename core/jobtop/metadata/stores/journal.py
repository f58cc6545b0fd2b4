"""Optuna's journal: a line of JSON for each operation, which every reader replays from the start."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timezone

import msgspec

from jobtop.metadata import dates, files
from jobtop.metadata.stores.run import Run
from jobtop.units import MIB

FORMAT = "optuna-journal"
START = re.compile(rb'\{\s*"op_code"\s*:\s*0\s*[,}]')  # the first operation creates a study
CREATE_STUDY, DELETE_STUDY, CREATE_TRIAL, SET_STATE, LAST_OPERATION = 0, 1, 4, 6, 10
RUNNING, FAIL, WAITING = 0, 3, 4
MAX_LINE = 64 * MIB

# Python writes these as numbers, though JSON has none such. Inside a string the swap does no harm.
_NOT_FINITE = re.compile(rb"(?<=[:,\[ ])(?:NaN|-?Infinity)(?=[,\]}])")


class _Operation(msgspec.Struct):
    op_code: int
    worker_id: str = ""
    study_name: str = ""
    study_id: int = -1
    trial_id: int = -1
    state: int = RUNNING
    datetime_start: str | None = None


class _Trial(msgspec.Struct):
    study: int
    number: int
    last: _Operation  # the one that set its state
    workers: set[str]


_DECODER = msgspec.json.Decoder(_Operation)


def runs(path: str, now: float) -> list[Run]:
    """The trials that say that they are running. Raises OSError or UnreadableError."""
    studies: dict[int, str] = {}
    trials: dict[int, _Trial] = {}  # the unfinished ones
    numbers: Counter[int] = Counter()
    next_study = next_trial = 0
    for step in _operations(path):
        if step.op_code == CREATE_STUDY and step.study_name not in studies.values():
            studies[next_study] = step.study_name
            next_study += 1
        elif step.op_code == DELETE_STUDY:
            studies.pop(step.study_id, None)
        elif step.op_code == CREATE_TRIAL and step.study_id in studies:
            if step.state in (RUNNING, WAITING):
                workers = {step.worker_id} if step.state == RUNNING else set()
                trials[next_trial] = _Trial(step.study_id, numbers[step.study_id], step, workers)
            numbers[step.study_id] += 1
            next_trial += 1
        elif (trial := trials.get(step.trial_id)) and step.op_code == SET_STATE:
            if step.state not in (RUNNING, WAITING):
                del trials[step.trial_id]
            elif step.state != trial.last.state:
                trial.last, trial.workers = step, {step.worker_id}
        elif trial:
            trial.workers.add(step.worker_id)
    return [
        _run(key, trial, studies[trial.study], now)
        for key, trial in trials.items()
        if trial.last.state == RUNNING and trial.study in studies
    ]


def _run(key: int, trial: _Trial, study: str, now: float) -> Run:
    started = dates.moment(trial.last.datetime_start or "", now) or 0
    ended = trial.last.datetime_start or datetime.fromtimestamp(0, timezone.utc).isoformat()
    # A worker's id ends in its thread's. A trial that several have written to may be with any process.
    thread = trial.last.worker_id.rpartition("-")[2] if len(trial.workers) == 1 else ""
    return Run(
        key,
        f'trial {trial.number} of study "{study}"',
        started,
        started,
        {"state": "RUNNING", "datetime_complete": None},
        {"state": "FAIL", "datetime_complete": ended},
        thread=int(thread) if re.fullmatch(r"[0-9]{8,20}", thread) else None,
    )


def _operations(path: str) -> Iterator[_Operation]:
    with files.pinned(path, os.path.dirname(path)) as pin:
        files.regular(pin)
        with open(pin, "rb") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE), b""), 1):
                if not line.endswith(b"\n") and len(line) < MAX_LINE:
                    return  # it is being written
                try:
                    operation = _decode(line)
                except (ValueError, RecursionError, msgspec.DecodeError):
                    raise files.UnreadableError(
                        f"jobtop cannot judge this store: line {number:,} is damaged"
                    ) from None
                if not 0 <= operation.op_code <= LAST_OPERATION:
                    raise files.UnreadableError(f"jobtop does not know the operation on line {number:,}")
                yield operation


def _decode(line: bytes) -> _Operation:
    try:
        return _DECODER.decode(line)
    except msgspec.DecodeError:
        return _DECODER.decode(_NOT_FINITE.sub(b"null", line))
