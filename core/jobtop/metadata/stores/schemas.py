"""The tables in which MLflow and Optuna keep their runs."""

import sqlite3
from collections.abc import Callable
from datetime import datetime, timezone
from typing import NamedTuple

from jobtop.metadata import dates, files
from jobtop.metadata.stores import database
from jobtop.metadata.stores.run import Run

_MLFLOW_RUNS = """
SELECT r.run_uuid, r.name, r.status, r.start_time, r.end_time, r.artifact_uri,
    (SELECT max(m.timestamp) FROM latest_metrics m WHERE m.run_uuid = r.run_uuid),
    (SELECT t.value FROM tags t WHERE t.run_uuid = r.run_uuid AND t.key = 'mlflow.source.name'),
    (SELECT t.value FROM tags t WHERE t.run_uuid = r.run_uuid AND t.key = 'mlflow.source.type'),
    EXISTS (SELECT 1 FROM tags t WHERE t.run_uuid = r.run_uuid AND t.key = 'mlflow.parentRunId')
FROM runs r
WHERE r.status NOT IN ('FINISHED', 'FAILED', 'KILLED', 'SCHEDULED') AND r.lifecycle_stage IS NOT 'deleted'
ORDER BY r.start_time, r.run_uuid
"""
_OPTUNA_TRIALS = """
SELECT t.trial_id, t.number, s.study_name, t.state, t.datetime_start, t.datetime_complete,
    (SELECT max(h.heartbeat) FROM trial_heartbeats h WHERE h.trial_id = t.trial_id)
FROM trials t JOIN studies s ON s.study_id = t.study_id
WHERE t.state NOT IN ('COMPLETE', 'PRUNED', 'FAIL', 'WAITING')
ORDER BY t.trial_id
"""


class Schema(NamedTuple):
    format: str
    marks: frozenset[str]  # any three of these tables identify it, even in a version that jobtop cannot read
    table: str
    key: str
    columns: tuple[str, ...]  # those that a reset changes
    read: Callable[[sqlite3.Connection, float], list[Run]]

    def runs(self, connection: sqlite3.Connection, now: float) -> list[Run]:
        """The runs that say that they are running."""
        try:
            return self.read(connection, now)
        except (TypeError, ValueError, OverflowError) as error:
            raise files.UnreadableError(f"jobtop does not know this store's schema: {error}") from None
        except sqlite3.OperationalError as error:
            if str(error).startswith("no such"):
                raise files.UnreadableError(f"jobtop does not know this store's schema: {error}") from None
            raise


def _mlflow_runs(connection: sqlite3.Connection, now: float) -> list[Run]:
    runs = []
    for row in connection.execute(_MLFLOW_RUNS):
        key, name, status, start, end, artifacts, logged, script, source, nested = row
        _check_running(status)
        started = int(start or 0)
        active = max(started, int(logged or 0), int(end or 0))  # a run that was resumed may have an end
        runs.append(
            Run(
                str(key),
                f'run {key[:8]} "{name}"' if name else f"run {key[:8]}",
                started / 1000,
                active / 1000,
                {"status": status, "end_time": end if end is None else int(end)},
                {"status": "KILLED", "end_time": max(started, min(active, int(now * 1000)))},
                script=str(script or ""),
                nested=bool(nested),
                # `start_run` sets these tags, and ends the run when its process exits.
                bound=bool(script) and source in ("LOCAL", "NOTEBOOK"),
                served=str(artifacts).startswith(("mlflow-artifacts:", "http:", "https:")),
            )
        )
    return runs


def _optuna_trials(connection: sqlite3.Connection, now: float) -> list[Run]:
    runs = []
    for key, number, study, state, start, end, beat in connection.execute(_OPTUNA_TRIALS):
        _check_running(state)
        # Older versions write local time and newer ones UTC. A heartbeat is UTC in both.
        started = dates.moment(start or "", now) or 0
        beaten = dates.moment(beat or "", now, utc=True)
        runs.append(
            Run(
                int(key),
                f'trial {number} of study "{study}"',
                started,
                max(started, beaten or 0),
                {"state": state, "datetime_complete": end},
                {"state": "FAIL", "datetime_complete": _in_zone_of(start, started, beaten)},
                heartbeat=beaten is not None,
                bound=beaten is not None,  # only `optimize` beats
            )
        )
    return runs


def _in_zone_of(start: str | None, started: float, beaten: float | None) -> str:
    """A trial's last sign of life, in the time zone of its start, whichever that is."""
    if not start:
        return f"{datetime.fromtimestamp(beaten or 0, timezone.utc):%Y-%m-%d %H:%M:%S.%f}"
    as_utc = datetime.fromisoformat(start).replace(tzinfo=timezone.utc).timestamp()
    last = as_utc + max((beaten or 0) - started, 0)
    return f"{datetime.fromtimestamp(last, timezone.utc):%Y-%m-%d %H:%M:%S.%f}"


def _check_running(status: object) -> None:
    if status != "RUNNING":
        raise ValueError(f"a run has the status {status!r}")


MLFLOW = Schema(
    "mlflow-sqlite",
    frozenset({"runs", "latest_metrics", "experiment_tags", "registered_models", "model_version_tags"}),
    "runs",
    "run_uuid",
    ("status", "end_time"),
    _mlflow_runs,
)
OPTUNA = Schema(
    "optuna-sqlite",
    frozenset({"trials", "trial_params", "study_directions", "study_system_attributes", "trial_heartbeats"}),
    "trials",
    "trial_id",
    ("state", "datetime_complete"),
    _optuna_trials,
)
SCHEMAS = {schema.format: schema for schema in (MLFLOW, OPTUNA)}


def schema_of(connection: sqlite3.Connection) -> Schema | None:
    found = database.tables(connection)
    return next((schema for schema in SCHEMAS.values() if len(schema.marks & found) >= 3), None)
