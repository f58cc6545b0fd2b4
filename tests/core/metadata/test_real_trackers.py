"""Kills real MLflow and Sacred runs, resets them, and has those libraries read the result."""

import json
import subprocess

import pytest

from jobtop import config
from jobtop.actions.gate import Gate
from jobtop.actions.reset.leftovers import leftovers
from jobtop.metadata.nearby import nearby
from jobtop.sources.linux.procfs import Procfs
from tests.support.metadata import judged, verdict
from tests.support.needs import needs_installed
from tests.support.processes import WORKLOADS, run_jobtop, wait_until

pytestmark = [pytest.mark.component, pytest.mark.isolated]  # another run of the same script would own it too

READ_MLFLOW = """
import mlflow
(run,) = mlflow.MlflowClient("./mlruns").search_runs(["0"], "attributes.status = 'KILLED'")
print(run.info.run_name, run.info.end_time >= run.info.start_time, run.data.metrics)
"""
# Sacred has no reader, so: its own decoder, its own writer, and its numbering of the next run.
READ_SACRED = """
import json, sacred, sacred.serializer
text = open("runs/1/run.json").read()
run = sacred.serializer.restore(json.loads(text))
observer = sacred.observers.FileStorageObserver("runs")
observer.dir = "."
observer.save_json(run, "again.json")
print(run["status"], run["stop_time"] == run["heartbeat"], open("again.json").read() == text)
print(observer._maximum_existing_run_id())
"""
READ = {
    "mlflow": (READ_MLFLOW, "café True {'val/loss': 0.5}\n"),
    "sacred": (READ_SACRED, "INTERRUPTED True True\n1\n"),
}


@pytest.mark.parametrize("way", ["seen to die", "found silent"])
@pytest.mark.parametrize("tracker", READ)
def test_a_killed_run_is_reset_and_its_library_reads_it(
    folder, spawn, monkeypatch, write_config, tracker, way
):
    python = needs_installed("trackers", "bin/python")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    run = spawn.command(python, WORKLOADS / "tracked_run.py", tracker, cwd=folder)
    assert run.stdout.readline() == "ready\n"
    process = Procfs().find(run.pid)
    if tracker == "sacred":
        wait_until(lambda: '"heartbeat": "' in (folder / "runs/1/run.json").read_text())
    before = wait_until(lambda: nearby([process], config.load().metadata))
    (file,) = before[str(folder)]
    assert (file.format, file.verdict, file.owners) == (tracker, "live", (process,))
    assert run_jobtop("reset", "--yes", file.path).returncode == 3

    run.kill()
    run.wait()
    if way == "seen to die":
        gate = Gate(config.load())
        (plan,) = leftovers(before, [process], gate.plan)
        gate.apply(plan)
    else:
        write_config("[metadata]\nsilence = 1\nheartbeat_timeout = 1")
        wait_until(lambda: verdict(folder) == "stale")
        assert json.loads(run_jobtop("reset", "--yes", "--json", file.path).stdout)["outcome"] == "reset"
    assert judged(folder).verdict == "finished"
    code, expected = READ[tracker]
    assert subprocess.check_output([python, "-c", code], cwd=folder, text=True) == expected
