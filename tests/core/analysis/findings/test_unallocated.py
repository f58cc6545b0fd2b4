"""Only a person's own work, known to be outside Slurm on a node that runs jobs, is unallocated."""

import pytest

from jobtop.sample.probes import Traces
from jobtop.sources.probes.sinfo import Sinfo
from jobtop.units import GIB, HOUR
from tests.support.samples import START, Machine, findings_of
from tests.support.typed import INIT, ROOT, STEP, started

LOGIN = "/user.slice/user-1000.slice/session-4.scope"
TRAIN = "/usr/bin/python3 train.py"


def found(*processes, compute_node=True):
    snapshot = Machine().tick(INIT, *processes, traces=Traces(compute_node=compute_node))
    return [pid for finding in findings_of(snapshot, "unallocated") for pid in finding.pids]


@pytest.mark.parametrize(
    ("line", "fields", "expected"),
    [
        (TRAIN, {}, True),
        ("/home/ml/bin/simulate", {}, True),
        ("/usr/bin/xz big.tar", {"cpu_seconds": 80_000}, True),
        ("/usr/bin/python3", {"rss": 2 * GIB}, True),
        (TRAIN, {"cgroup": "/user.slice/user-1000.slice/user@1000.service/app.slice/t.service"}, True),
        (TRAIN, {"start_time": START - 5}, False),
        (TRAIN, ROOT, False),
        (TRAIN, {"cgroup": "/system.slice/exporter.service"}, False),
        (TRAIN, {"cgroup": "/slurm/uid_1000/job_7/step_extern"}, False),
        (TRAIN, {"tags": {"SLURM_JOB_ID": "7", "SLURM_SCRIPT_CONTEXT": "epilog_task"}}, False),
        ("/usr/bin/vim train.py", {}, False),
        ("/usr/bin/ssh-agent", {}, False),
        ("/home/ml/env/bin/python /home/ml/env/bin/nvitop", {}, False),
        ("-bash", {"terminal": 1}, False),
    ],
)
def test_what_is_unallocated(line, fields, expected):
    assert found(started(10, 1, line, **{"cgroup": LOGIN} | fields)) == [10] * expected


@pytest.mark.parametrize("compute_node", [False, None])
def test_nothing_is_unless_the_node_is_known_to_run_jobs(compute_node):
    assert not found(started(10, 1, TRAIN, cgroup=LOGIN), compute_node=compute_node)


def test_a_script_that_only_waits_for_srun_is_not():
    driver = started(10, 1, "bash sweep.sh", cgroup=LOGIN)
    assert not found(driver, started(11, driver, "/usr/bin/srun python train.py", cgroup=LOGIN))


def test_without_slurms_cgroups_a_login_may_be_part_of_its_users_job():
    assert not found(STEP, started(11, STEP, TRAIN), started(12, 1, TRAIN, cgroup=LOGIN))


@pytest.mark.parametrize(
    ("script", "expected"), [("echo n1 up", True), ("", False), ("echo n1 down", False), ("exit 1", None)]
)
def test_a_node_that_runs_slurmd_computes_only_if_it_is_in_a_partition(
    tmp_path, monkeypatch, script, expected
):
    (tmp_path / "sinfo").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "sinfo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not Sinfo().query(HOUR, [INIT])
    assert Sinfo().query(HOUR, [started(9, 1, "/usr/sbin/slurmd -D -N n1", **ROOT)])() is expected
