"""Stores that are made by hand: how they are found, read, reset and restored."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import time

import pytest

from jobtop import config
from jobtop.actions.reset import atomic_file
from jobtop.errors import BadInputError, RefusedError
from jobtop.metadata.process_index import ProcessIndex
from jobtop.metadata.stores import recognition
from jobtop.metadata.watcher import Watcher
from tests.support.metadata import DAY, HOUR, apply, contents, judged, plan_reset, reset, scan, utc, write
from tests.support.processes import wait_until

MLFLOW = """
CREATE TABLE runs (run_uuid PRIMARY KEY, name, status, start_time, end_time, lifecycle_stage, artifact_uri);
CREATE TABLE latest_metrics (run_uuid, timestamp);
CREATE TABLE tags (run_uuid, key, value);
CREATE TABLE experiment_tags (key);
"""
OPTUNA = """
CREATE TABLE studies (study_id, study_name);
CREATE TABLE trials (trial_id, number, study_id, state, datetime_start, datetime_complete);
CREATE TABLE trial_params (trial_id);
CREATE TABLE trial_heartbeats (trial_id, heartbeat);
INSERT INTO studies VALUES (1, 's');
"""
# It dies within a commit, or with one in its write-ahead log. The small cache spills changes to the file.
CRASH = """
import os, sqlite3, sys
store = sqlite3.connect(sys.argv[1], isolation_level=None)
store.executescript(sys.argv[2] + "; PRAGMA cache_size = 1; BEGIN; UPDATE runs SET status = 'FAILED';")
store.executemany("INSERT INTO experiment_tags VALUES (?)", [("x" * 4000,)] * 50)
os._exit(0)
"""


def sql(path, statement, *values):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as store:
        store.execute("PRAGMA synchronous = OFF")
        return store.execute(statement, values).fetchall()


def create(path, schema):
    with contextlib.closing(sqlite3.connect(path)) as store:
        store.executescript(f"PRAGMA synchronous = OFF; {schema}")
    return path


def mlflow_store(path, artifacts="/runs", **ages):
    create(path, MLFLOW)
    for run, age in (ages or {"a": 2 * DAY}).items():
        started = int((time.time() - age) * 1000)
        sql(
            path,
            "INSERT INTO runs VALUES (?, ?, 'RUNNING', ?, NULL, 'active', ?)",
            run,
            run,
            started,
            artifacts,
        )
    return path


def statuses(path):
    return dict(sql(path, "SELECT run_uuid, status FROM runs"))


def journal(path, *steps, end="\n"):
    steps = ({"op_code": 0, "study_name": "s"}, *steps)
    return write(path, "\n".join(map(json.dumps, steps)) + end, 2 * DAY)


def trial(study=0, **more):
    started = f"{utc(2 * DAY).isoformat()}+00:00"
    return {"op_code": 4, "worker_id": "w-10000000", "study_id": study, "datetime_start": started, **more}


PYTHONS = ProcessIndex.pythons


@pytest.fixture(autouse=True)
def no_other_pythons(monkeypatch):
    """Other tests' processes might pass for a run's."""
    monkeypatch.setattr(ProcessIndex, "pythons", [])
    monkeypatch.setattr(atomic_file, "LOCK_WAIT", 0.05)


@pytest.mark.parametrize("name", ["mlflow.db", "results", "a?b#c%.bin", "run.json"])
def test_a_store_is_known_by_its_content(folder, name):
    create(folder / "other.db", "CREATE TABLE runs (status); CREATE TABLE trials (state)")
    mlflow_store(folder / name)
    assert (judged(folder).format, judged(folder / name).verdict) == ("mlflow-sqlite", "stale")


def test_a_long_series_of_files_is_not_looked_into(folder, monkeypatch):
    for number in range(300):
        write(folder / f"label_{number}.txt", "cat")
    journal(folder / "sweep.txt")
    looks, format_of = [], recognition.format_of
    monkeypatch.setattr(recognition, "format_of", lambda path: looks.append(path) or format_of(path))
    assert judged(folder).format == "optuna-journal"
    assert len(looks) < 2 * recognition.SERIES


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_a_crashed_write_is_neither_believed_nor_repaired(folder, mode):
    store = mlflow_store(folder / "store")
    setup = f"PRAGMA journal_mode = {mode}; UPDATE runs SET name = 'committed'"
    subprocess.run([sys.executable, "-Sc", CRASH, store, setup], check=True)
    before = contents(folder)
    assert len(before) > 1
    file = judged(folder)
    assert (file.verdict, "committed" in file.evidence[0]) == ("stale", True)
    assert contents(folder) == before
    assert reset(store).verified
    assert statuses(store) == {"a": "KILLED"}


def test_a_locked_store_is_read_but_not_changed(folder, monkeypatch):
    store = mlflow_store(folder / "store")
    plan, before = plan_reset(store), contents(folder)
    monkeypatch.setattr("jobtop.metadata.locks.is_open", lambda path: False)
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert judged(folder).verdict == "stale"
        with pytest.raises(RefusedError, match="database is locked"):
            apply(plan)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda store: sql(store, "ALTER TABLE runs RENAME COLUMN status TO phase"), "schema"),
        (lambda store: sql(store, "UPDATE runs SET status = 'PAUSED'"), "schema"),
        (lambda store: os.truncate(store, 4096), "malformed"),
        (lambda store: os.truncate(store, 5000), "malformed"),
        (lambda store: journal(store, "what"), "line 2 is damaged"),
        (lambda store: journal(store, {"op_code": 99}), "does not know the operation"),
    ],
)
def test_a_store_that_cannot_be_judged_is_said_to_be_so(folder, damage, cause):
    store = mlflow_store(folder / "store")
    damage(store)
    file = judged(folder)
    assert (file.verdict, file.unread, cause in file.evidence[0]) == ("unreadable", True, True)
    with pytest.raises(BadInputError, match=cause):
        plan_reset(store, force=True)


@pytest.mark.parametrize("where", ["another machine", "a server"])
def test_force_spares_a_run_that_may_be_alive_elsewhere(folder, monkeypatch, where):
    artifacts = "mlflow-artifacts:/0" if where == "a server" else "/runs"
    store = mlflow_store(folder / "store", artifacts, dead=2 * DAY, quiet=HOUR, busy=1)
    monkeypatch.setattr(ProcessIndex, "is_local", lambda self, path: where == "a server")
    reset(store, force=True)
    assert statuses(store) == {"dead": "KILLED", "quiet": "RUNNING", "busy": "RUNNING"}
    with pytest.raises(RefusedError, match="even with --force"):
        plan_reset(store, force=True)


def test_a_run_that_logs_after_the_plan_is_left_alone(folder):
    store = mlflow_store(folder / "store")
    plan = plan_reset(store)
    sql(store, "INSERT INTO latest_metrics VALUES ('a', ?)", int(time.time() * 1000))
    with pytest.raises(RefusedError):
        apply(plan)
    assert statuses(store) == {"a": "RUNNING"}


def test_undo_restores_only_the_rows_that_nothing_has_written_since(folder):
    store = mlflow_store(folder / "store", a=2 * DAY, resumed=2 * DAY, later=HOUR)
    reset(store)
    sql(store, "UPDATE runs SET status = 'FINISHED' WHERE run_uuid != 'a'")
    assert reset(store, undo=True).verified
    assert statuses(store) == {"a": "RUNNING", "resumed": "FINISHED", "later": "FINISHED"}
    assert sql(store, "SELECT end_time FROM runs WHERE run_uuid = 'a'") == [(None,)]
    assert list(folder.iterdir()) == [store]


@pytest.mark.parametrize(("beat", "expected"), [(1, "live"), (HOUR, "stale"), (None, "unknown")])
def test_a_trial_on_a_shared_disk_is_judged_by_its_heartbeat(folder, monkeypatch, beat, expected):
    store = create(folder / "store", OPTUNA)
    sql(store, "INSERT INTO trials VALUES (1, 0, 1, 'RUNNING', ?, NULL)", str(utc(2 * DAY)))
    if beat:
        sql(store, "INSERT INTO trial_heartbeats VALUES (1, ?)", str(utc(beat)))
    monkeypatch.setattr(ProcessIndex, "is_local", lambda self, path: False)
    assert judged(folder).verdict == expected


def test_a_journal_is_replayed_as_optuna_numbers_its_trials(folder):
    again, other = ({"op_code": 0, "study_name": name} for name in "st")
    done = {"op_code": 6, "trial_id": 0, "state": 1, "values": [float("inf")]}
    steps = again, other, trial(), trial(study=9), trial(study=1), trial(state=4), trial(), done
    store = journal(folder / "store", *steps, {"op_code": 1, "study_id": 1})
    before = store.read_bytes()
    assert judged(folder).evidence[0].startswith('trial 2 of study "s"')
    reset(store)
    assert json.loads(store.read_bytes().removeprefix(before))["trial_id"] == 3
    with store.open("a") as stream:
        stream.write(json.dumps(trial(state=1)) + "\n")
    written = store.read_bytes()
    reset(store, undo=True)
    assert store.read_bytes() == written.replace(b'"state":3', b'"state":0')


def test_a_journal_is_not_appended_to_while_locked_or_torn(folder):
    store = journal(folder / "store", trial(), end='\n{"op_co')
    with pytest.raises(RefusedError, match="torn line"):
        reset(store)
    before = journal(store, trial()).read_bytes()
    (folder / "store.lock").symlink_to("store")
    assert {file.format for file in scan(folder)} == {"optuna-journal", "optuna-lock"}
    with pytest.raises(RefusedError, match="is held"):
        reset(store)
    assert store.read_bytes() == before


def test_a_link_to_a_store_elsewhere_is_listed_and_not_followed(folder):
    (folder / "project").mkdir()
    (folder / "project/study.db").symlink_to(mlflow_store(folder / "store"))
    assert judged(folder / "project").evidence == ("it is a link that leads out of its folder",)
    with pytest.raises(RefusedError, match="leads out"):
        plan_reset(folder / "project/study.db")


@pytest.mark.component
def test_a_watch_sees_a_new_store_and_a_run_in_its_write_ahead_log(folder, write_config):
    write_config(f'[metadata]\npaths = ["{folder}"]')
    with contextlib.closing(Watcher(config.load())) as watcher:
        assert watcher.files(wait=5) == ()
        with contextlib.closing(sqlite3.connect(folder / "store", isolation_level=None)) as store:
            store.executescript(f"PRAGMA journal_mode = WAL; {MLFLOW}")
            wait_until(lambda: [file.verdict for file in watcher.files()] == ["finished"])
            store.execute("INSERT INTO runs VALUES ('a', 'a', 'RUNNING', 1, NULL, 'active', '')")
            wait_until(lambda: watcher.files()[0].verdict != "finished")


@pytest.mark.parametrize(
    ("script", "processes", "new_runs", "keeps_open", "is_reset"),
    [
        ("train", 2, 1, True, False),
        ("train", 1, 1, True, False),  # the new run's process may have died
        ("train", 1, 0, False, False),
        ("other", 2, 1, True, False),
        ("other", 2, 2, True, True),
    ],
)
def test_a_run_that_may_have_been_resumed_is_not_reset(
    folder, spawn, monkeypatch, script, processes, new_runs, keeps_open, is_reset
):
    store = folder / "store"
    code = write(folder / f"{script}.py", "f = open('store', 'r+'); " * keeps_open + "print(); input()")
    mlflow_store(store, old=HOUR)
    started = [spawn.command(sys.executable, "-Su", code, cwd=folder) for _ in range(processes)]
    assert all(process.stdout.readline() for process in started)
    ours = {process.pid for process in started}
    pythons = property(lambda index: [p for p in PYTHONS.func(index) if p.id.pid in ours])
    monkeypatch.setattr(ProcessIndex, "pythons", pythons)
    scripts = {"old": "train.py"} | {f"new{number}": code.name for number in range(new_runs)}
    for run, name in scripts.items():
        row = "INSERT OR IGNORE INTO runs VALUES (?, ?, 'RUNNING', ?, NULL, 'active', '')"
        sql(store, row, run, run, int(time.time() * 1000))
        tags = "INSERT INTO tags VALUES (?, 'mlflow.source.name', ?), (?, 'mlflow.source.type', 'LOCAL')"
        sql(store, tags, run, name, run)
    with contextlib.suppress(RefusedError):
        reset(store, force=True)
    assert [run for run, status in statuses(store).items() if status != "RUNNING"] == ["old"] * is_reset
