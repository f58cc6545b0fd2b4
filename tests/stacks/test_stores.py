"""Kills real MLflow runs and Optuna trials beside living ones, and has those libraries read the reset."""

import shutil
import subprocess
import time

import pytest

from jobtop import config
from jobtop.actions.gate import Gate
from jobtop.actions.reset.leftovers import leftovers
from jobtop.errors import RefusedError
from jobtop.metadata.nearby import nearby
from jobtop.metadata.stores.suspects import SLACK
from jobtop.sources.linux.procfs import Procfs
from tests.support.metadata import folder, judged, plan_reset, reset, scan
from tests.support.needs import needs_installed
from tests.support.processes import WORKLOADS, wait_until

__all__ = ["folder"]
pytestmark = [pytest.mark.component, pytest.mark.isolated]  # another run of the same script would own it too

STORES = {
    "mlflow-sqlite": ("mlflow.db", "KILLED FINISHED\n"),
    "optuna-sqlite": ("sweep", "FAIL COMPLETE\n"),
    "optuna-journal": ("sweep.txt", "FAIL COMPLETE\n"),
}
READ_JOURNAL = """
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
study = optuna.load_study(study_name="s", storage=JournalStorage(JournalFileBackend("sweep.txt")))
print(*(trial.state.name for trial in study.trials))
"""
LEAVE_LOCK = """
import optuna, sys
from optuna.storages import journal
lock = getattr(journal, sys.argv[1])("j.log")
optuna.create_study(storage=journal.JournalStorage(journal.JournalFileBackend("j.log", lock)))
lock.acquire()
"""


@pytest.fixture
def python(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    return needs_installed("trackers", "bin/python")


@pytest.mark.parametrize("kind", STORES)
def test_only_the_dead_run_is_reset_and_the_living_one_finishes(folder, spawn, python, kind):
    name, expected = STORES[kind]
    store = folder / name

    def start(script=WORKLOADS / "stored_run.py"):
        run = spawn.command(python, script, kind, name, cwd=folder, stdin=subprocess.PIPE)
        assert run.stdout.readline() == "ready\n"
        return run, Procfs().find(run.pid)

    doomed, process = start()
    before = wait_until(lambda: nearby([process], config.load().metadata))
    (file,) = before[str(folder)]
    assert (file.format, file.verdict, file.owners) == (kind, "live", (process,))
    with pytest.raises(RefusedError, match="even with --force"):
        plan_reset(store, force=True)

    time.sleep(5 * SLACK)  # a process that starts within a clock tick or two of a run may be running it
    # A later process of the same script might have resumed an MLflow run.
    living, _ = start(shutil.copy(WORKLOADS / "stored_run.py", folder / "another.py"))
    doomed.kill()
    doomed.wait()
    assert judged(folder).verdict == ("stale" if kind == "mlflow-sqlite" else "unknown")
    gate = Gate(config.load())
    (plan,) = leftovers(before, [process], gate.plan)
    assert gate.apply(plan).verified
    assert judged(folder).verdict == "live"
    assert reset(store, undo=True).verified
    assert reset(store, force=True).verified
    assert living.communicate("\n")[0] == expected
    assert judged(folder).verdict == "finished"

    assert reset(store, undo=True).verified
    assert len(judged(folder).evidence) == 1
    if kind == "optuna-journal":
        states = subprocess.check_output([python, "-c", READ_JOURNAL], cwd=folder, text=True)
        assert states == "RUNNING COMPLETE\n"


@pytest.mark.parametrize("lock", ["JournalFileSymlinkLock", "JournalFileOpenLock"])
def test_a_journal_lock_that_was_left_is_moved_aside(folder, python, lock):
    subprocess.run([python, "-c", LEAVE_LOCK, lock], cwd=folder, check=True)
    found = {file.format: file.verdict for file in scan(folder)}
    assert found["optuna-journal"] == "finished"
    assert found["optuna-lock"] in ("unknown", "stale")
    subprocess.run(["touch", "-h", "-d", "1 hour ago", folder / "j.log.lock"], check=True)
    reset(folder / "j.log.lock")
    assert judged(folder).format == "optuna-journal"
    reset(folder / "j.log.lock", undo=True)
    assert len(scan(folder)) == 2
