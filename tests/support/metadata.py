"""Writes metadata files in the layouts of their tools, and judges and resets them."""

import json
import os
import time
from datetime import datetime, timezone

import pytest

from jobtop import config
from jobtop.actions.gate import Gate
from jobtop.actions.reset import ResetRequest
from jobtop.metadata.context import ScanContext
from jobtop.metadata.process_index import ProcessIndex
from jobtop.metadata.scan import Scanner
from tests.support.needs import needs

JOB = "3f2b6c1e-5a70-4d19-9c44-0b7e21aa90d3"
RUN = "9c1d4e7a20b34f6e8d55a1b2c3d4e5f6"
HOUR, DAY = 3600, 86400
NO_PID = 4194305  # above the kernel's highest
FAILED = "Epoch 3/80\nRuntimeError: CUDA out of memory\nExecution status: FAIL\n"
TRAINING = "Epoch 2/80\nEpoch 3/80\n"
CUSTOM = """
[[metadata.formats]]
name = "pipeline"
glob = "*.status.*"
status_key = "job.state"
running = ["running", "starting"]
reset = "failed"
pid_key = "pid"
host_key = "host"
heartbeat_key = "updated"
log_key = "log"
"""


def write(path, content, age=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | list):
        content = json.dumps(content, indent=4)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    if age:
        os.utime(path, (time.time() - age,) * 2)
    return path


def utc(age):
    return datetime.fromtimestamp(time.time() - age, timezone.utc).replace(tzinfo=None)


class Tao:
    def __init__(self, root, version="5.0", status="Running", action="train", age=2 * HOUR, job=JOB):
        self.owner = (
            root
            / {
                "5.0": "users/ana/models/m1",
                "5.3": "users/ana/experiments/e1",
                "5.5": "orgs/lab/experiments/e1",
            }[version]
        )
        self.folder, self.log = self.owner / job, self.owner / f"logs/{job}.txt"
        self.index = self.owner / "metadata.json"
        record = {"id": job, "action": action, "last_modified": "2024-02-05T09:12:51", "status": status}
        record |= {"result": {"status": "RUNNING"}} | ({} if version == "5.0" else {"specs": {}})
        if version == "5.5":
            home = root / "orgs/lab/users/ana"
            self.folder, self.log = home / f"jobs/{job}", home / f"logs/{job}.txt"
            self.folder.mkdir(parents=True)
            index = (
                json.loads(self.index.read_text()) if self.index.exists() else {"user_id": "ana", "jobs": {}}
            )
            index["jobs"][job] = {"status": status}
            write(self.index, json.dumps(index))
        text = json.dumps(record, indent=4 if version == "5.0" else None)
        self.record = write(self.owner / f"jobs_metadata/{job}.json", text, age)

    def logged(self, text=FAILED, age=2 * HOUR):
        write(self.log, text, age)
        return self

    def automl(self, controller_age, log, log_age, trial="running"):
        write(self.folder / "controller.log", "Healthy at some time\n", DAY)
        write(self.folder / "automl_metadata.json", {}, controller_age)
        write(self.folder / "controller.json", [{"status": "failure"}, {"status": trial}])
        write(self.folder / "current_rec.json", "1")
        write(self.folder / "experiment_0/log.txt", FAILED, DAY)
        write(self.folder / "experiment_1/log.txt", log, log_age)
        return self


def mlflow_run(root, status=1, age=2 * DAY, run=RUN, stage="active", name="café-😀"):
    text = (
        f"artifact_uri: file:///mlruns/0/{run}/artifacts\nend_time: null\nexperiment_id: '0'\n"
        f"lifecycle_stage: {stage}\nrun_id: {run}\nrun_name: {name}\n"
        f"start_time: {int((time.time() - age) * 1000)}\nstatus: {status}\ntags: []\nuser_id: ml\n"
    )
    return write(root / f"mlruns/0/{run}/meta.yaml", text, age)


def sacred_run(root, status="RUNNING", age=HOUR, **more):
    run = {
        "experiment": {"base_dir": "/home/ml", "mainfile": "train.py"},
        "heartbeat": utc(age).isoformat(),
        "host": {"hostname": "node17"},
        "start_time": utc(age + 60).isoformat(),
        "status": status,
    }
    return write(root / "run.json", json.dumps(run | more, indent=2, sort_keys=True), age)


def custom_file(root, age=0, state="running", **keys):
    return write(root / "a.status.json", {"job": {"state": state}, **keys}, age)


def scan(root):
    settings = config.load().metadata
    scanner = Scanner(settings)
    paths = [path for folder in scanner.folders(str(root)) for path in folder.files]
    return list(scanner.judge(paths, ScanContext(settings)))


def judged(path):
    (file,) = scan(path)
    return file


def verdict(path):
    return judged(path).verdict


def plan_reset(path, **options):
    return Gate(config.load()).plan(ResetRequest(str(path), **options))


def apply(plan):
    return Gate(config.load()).apply(plan)


def reset(path, **options):
    return apply(plan_reset(path, **options))


def contents(root):
    """Every file below a folder but TAO's empty lock files."""
    files = (path for path in root.rglob("*") if path.is_file() and not path.name.endswith("_lock.lock"))
    return {path: path.read_bytes() for path in files}


@pytest.fixture
def folder(tmp_path):
    """A folder that no other machine can share, so that a missing process means something."""
    needs(ProcessIndex().is_local(str(tmp_path)), "a temporary folder on a local file system")
    return tmp_path
