"""A kill, and the advice that comes with it, reach one job and never a scheduler's others."""

import os
import re
import subprocess
import sys

import pytest

from jobtop.actions.kill.batch_advice import cancel_advice
from jobtop.errors import RefusedError
from jobtop.sample.process import Launch
from jobtop.sources.probes.squeue import Squeue
from tests.support.killing import plan_kill
from tests.support.needs import RIGS, needs_program, needs_root
from tests.support.processes import JOBTOP, is_alive, run_jobtop
from tests.support.samples import Machine
from tests.support.typed import INIT, ROOT, started

BOB = {"uid": 1001, "user": "bob"}


@pytest.fixture
def squeue(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "squeue").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "squeue").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


@pytest.mark.parametrize(
    ("tags", "command"),
    [
        ({"SLURM_JOB_ID": "7"}, "scancel 7"),
        ({"SLURM_JOB_ID": "7", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3"}, "scancel 7_3"),
        ({"SLURM_JOB_ID": "7", "SLURM_ARRAY_JOB_ID": "5", "SLURM_ARRAY_TASK_ID": "3"}, "scancel 6_1"),
        ({"SLURM_JOB_ID": "7", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3 9"}, None),
        ({"SLURM_JOB_ID": "7", "SLURM_HET_SIZE": "2"}, None),
        ({}, None),
    ],
)
def test_scancel_is_advised_only_in_a_form_that_ends_one_job(spawn, squeue, tags, command):
    squeue("echo 7 RUNNING NONE 6_1")
    job = spawn.command("/bin/sh", "-c", "echo; read x", env=tags)
    job.stdout.readline()
    advised = re.findall(r"`(scancel .*?)`", " ".join(plan_kill(job.pid, job="slurm:7").notes))
    assert advised == ([command] if command else [])


@pytest.mark.parametrize(
    ("job", "tags", "command"),
    [
        (
            "slurm:5_3",
            {"SLURM_JOB_ID": "5", "SLURM_ARRAY_JOB_ID": "5", "SLURM_ARRAY_TASK_ID": "3"},
            "scancel 5_3",
        ),
        ("pbs:7[2].head", {"PBS_JOBID": "7[2].head"}, "qdel '7[2].head'"),
        ("pbs:7.1", {}, None),
        ("lsf:7", {"LSB_JOBID": "7", "LSB_JOBINDEX": "0"}, "bkill 7"),
        ("lsf:7[2]", {"LSB_JOBID": "7", "LSB_JOBINDEX": "2"}, "bkill '7[2]'"),
        ("lsf:7", {"LSB_JOBID": "7", "LSB_JOBINDEX": "2"}, None),
    ],
)
def test_each_scheduler_has_its_own_command(job, tags, command):
    note = cancel_advice(*job.split(":"), [Launch(tags=tags)])
    assert re.findall(r"`(\w+ [0-9'].*?)`", note) == ([command] if command else [])


def test_slurm_is_asked_about_this_cluster(squeue, monkeypatch):
    squeue('[ "$SLURM_CLUSTERS" ] || echo 7 RUNNING NONE')
    monkeypatch.setenv("SLURM_CLUSTERS", "other")
    task = started(10, 1, "python a.py", tags={"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1"})
    assert not Squeue().query(1e6, [task])()["7"].ended


def jobs(*processes):
    return {job.id: sorted(job.pids) for job in Machine().tick(INIT, *processes).jobs if job.id != "system"}


@pytest.mark.parametrize(
    ("cgroup", "job"),
    [
        ("/pbs_jobs.service/jobid/{}.head", "pbs:{}.head"),
        ("/pbs_jobs.service/jobs/{}", "pbs:{}"),
        ("/system.slice/queue.service/tasks/{}", "service:queue/tasks/{}"),
    ],
)
def test_each_numbered_cgroup_of_a_service_is_a_job(cgroup, job):
    first, second = ({"cgroup": cgroup.format(number)} for number in (7, 8))
    found = jobs(started(10, 1, "a", **first), started(11, 1, "b", **first), started(12, 1, "c", **second))
    assert found == {job.format(7): [10, 11], job.format(8): [12]}


def test_what_a_daemon_starts_for_people_is_no_part_of_it_and_its_own_workers_are():
    unit = {"cgroup": "/system.slice/queue.service"}
    daemon = started(10, 1, "/opt/queued", **ROOT, **unit)
    first = started(11, daemon, "bash job.sh", **unit)
    assert jobs(
        daemon,
        first,
        started(12, first, "python a.py", **unit),
        started(13, daemon, "bash job.sh", **BOB, **unit),
        started(14, daemon, "bash job.sh", tags={"LSB_JOBID": "4"}, **ROOT, **unit),
        started(15, daemon, "/opt/queued", forked=True, stack=10, **BOB, **unit),
        started(16, 1, "python left.py", **BOB, **unit),
    ) == {"service:queue": [10, 15], "tree:11": [11, 12], "tree:13": [13], "lsf:4": [14], "tree:16": [16]}


def test_a_service_with_jobs_below_it_is_refused(spawn):
    alone = spawn.command("sh", "-c", "sh -c 'echo; sleep 600'; :")
    holder = spawn.command("sh", "-c", "PBS_JOBID=7 sh -c 'echo; sleep 600'; :")
    assert alone.stdout.readline() == holder.stdout.readline() == "\n"
    assert len(plan_kill(alone.pid, job="service:api").targets) > 1
    with pytest.raises(RefusedError, match="service:queue is not one job"):
        plan_kill(holder.pid, job="service:queue")


@pytest.mark.isolated
@pytest.mark.component
def test_a_kill_of_one_pbs_job_leaves_the_next(spawn, make_cgroup):
    folder = make_cgroup(parent=make_cgroup(parent=make_cgroup(), name="pbs_jobs.service"), name="jobid")
    cgroups = [make_cgroup(parent=folder, name=name) for name in ("7.head", "8.head")]
    first, second = (spawn.command("sleep", 600, preexec_fn=cgroup.enter) for cgroup in cgroups)
    assert run_jobtop("kill", "--job", "service:pbs_jobs", "--yes").returncode == 2
    assert run_jobtop("kill", "--job", "pbs:7.head", "--yes").returncode == 0
    assert (is_alive(first.pid), is_alive(second.pid)) == (False, True)


SLURM = """
advice() { "$0" kill --job "$1" --dry-run --json | "$python" -c "$extract"; }
running() { until [ "$(pgrep -cx sleep)" -ge "$1" ]; do "$python" -c 'import time; time.sleep(.2)'; done; }
states() { while squeue -h -o %T | grep -q COMPLETING; do :; done; squeue -h -r -S i -o '%i %T' | xargs; }
array=$(sbatch --parsable -o /dev/null --mem=50 --array=1-3 --wrap 'exec sleep 120'); running 3
$(advice "$array"); states
$(advice $((array + 1))); states
both=$(sbatch --parsable -o /dev/null --mem=50 : --mem=50 --wrap 'srun sleep 120 : sleep 120'); running 3
echo "[$(advice "$both")$(advice $((both + 1)))]"
"""
EXTRACT = "import re; print(*re.findall('`(scancel .*?)`', input()), end='')"


@pytest.mark.component
@pytest.mark.timeout(200)
def test_on_a_real_cluster_the_advice_ends_one_task_of_an_array(tmp_path):
    needs_root()
    needs_program("slurmctld")
    output = subprocess.check_output(
        [RIGS / "with-slurm", "sh", "-ec", SLURM, JOBTOP],
        env=os.environ | {"python": sys.executable, "extract": EXTRACT},
        cwd=tmp_path,
        text=True,
        timeout=180,
    )
    assert output.splitlines() == ["1_1 RUNNING 1_2 RUNNING", "1_2 RUNNING", "[]"]
