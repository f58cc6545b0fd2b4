"""How jobtop asks Slurm, and what it makes of a bad answer. The corpus has a real cluster."""

import pytest

from jobtop.sample.probes import SlurmJob
from jobtop.sources.probes.squeue import Squeue
from jobtop.sources.process.tags import tags_in
from jobtop.units import HOUR, MINUTE
from tests.support.typed import STEP, started

TASK = started(10, STEP, "python a.py", tags={"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1"})


@pytest.fixture
def squeue(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "squeue").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "squeue").chmod(0o755)
        return Squeue()

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SLURM_SCRIPT_CONTEXT", raising=False)
    return install


@pytest.mark.parametrize(
    ("script", "answer"),
    [
        ("echo 7 RUNNING 1800000000", {"7": SlurmJob(False, 1800000000)}),
        ("echo 7 PENDING N/A", {"7": SlurmJob(False)}),
        ("echo 7 TIMEOUT 5", {"7": SlurmJob(True, 5)}),
        ("echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1", {"7": SlurmJob(True)}),
        ("echo 'slurm_load_jobs error: Unable to contact slurm controller' >&2; exit 1", {}),
        ("echo a site wrapper with a table of its own", {}),
        ("echo Slurm is down", {}),
        ("echo 7_1 RUNNING NONE", {}),
        ("echo 3 jobs running", {}),
        ('[ "$SQUEUE_USERS" ] || echo 7 RUNNING NONE', {"7": SlurmJob(False)}),
    ],
)
def test_a_job_has_ended_only_if_slurm_says_so(squeue, monkeypatch, script, answer):
    monkeypatch.setenv("SQUEUE_USERS", "somebody")
    assert squeue(script).query(HOUR, [TASK])() == answer


def test_slurm_is_asked_seldom_and_only_with_a_reason(squeue):
    asker = squeue("echo 7 RUNNING NONE")
    hostile = started(11, 1, "x", tags={"SLURM_JOB_ID": "--help", "SLURMD_NODENAME": "n1"})
    assert not asker.query(HOUR, [started(10, 1, "python a.py"), hostile])
    asker.query(HOUR, [STEP, TASK])()
    assert not asker.query(HOUR + 9 * MINUTE, [STEP, TASK])
    assert asker.query(HOUR + 9 * MINUTE, [TASK])
    assert not asker.query(HOUR + 9 * MINUTE + 20, [TASK])


def test_an_epilog_knows_that_its_job_has_ended_without_asking(squeue, monkeypatch):
    monkeypatch.setenv("SLURM_SCRIPT_CONTEXT", "epilog_slurmd")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert squeue("echo 7 RUNNING NONE").query(HOUR, [TASK])() == {"7": SlurmJob(True)}


def test_only_exact_names_are_kept_from_an_environment():
    environ = b"CLEARML_API_SECRET_KEY=s\0CLEARML_TASK_ID=t\0MY_SLURM_JOB_ID=1\0SLURM_JOB_ID_OLD=2\0"
    assert tags_in(environ) == {"CLEARML_TASK_ID": "t"}


def test_one_question_names_one_job_and_covers_an_array(squeue, tmp_path):
    asker = squeue(
        f'echo "$5" >>{tmp_path}/asked; case $5 in *=5) echo 7 RUNNING 1 5_1; echo 8 RUNNING 1 5_2;; '
        "*=9) echo 9 RUNNING 1 9;; esac"
    )
    tags = {"SLURM_ARRAY_JOB_ID": "5", "SLURMD_NODENAME": "n1"}
    tasks = [started(10 + job, 1, "a", tags=tags | {"SLURM_JOB_ID": str(job)}) for job in (7, 8, 9)]
    answers = asker.query(HOUR, tasks)()
    assert {job: answer.shown_id for job, answer in answers.items()} == {"7": "5_1", "8": "5_2", "9": "9"}
    assert (tmp_path / "asked").read_text().split() == ["--jobs=5", "--jobs=9"]


def test_many_jobs_are_asked_about_a_few_at_a_time(squeue):
    asker = squeue('echo "${5#*=}" RUNNING NONE')
    steps = [started(job, 1, f"slurmstepd: [{job}.batch]", uid=0) for job in range(10, 30)]
    assert [len(asker.query(HOUR + minutes * MINUTE, steps)()) for minutes in (0, 2)] == [16, 20]
    assert not asker.query(HOUR + 4 * MINUTE, steps)


def test_a_task_prolog_does_not_keep_jobtop_from_asking(squeue, monkeypatch):
    monkeypatch.setenv("SLURM_SCRIPT_CONTEXT", "prolog_task")
    assert squeue("echo 7 RUNNING NONE").query(HOUR, [TASK])() == {"7": SlurmJob(False)}


def test_a_running_job_that_slurm_hides_is_not_asked_about_again_and_again(squeue):
    asker = squeue(":")
    asker.query(HOUR, [STEP])()
    assert not asker.query(HOUR + 2 * MINUTE, [STEP])
