"""Batch jobs go by the ids that their schedulers show."""

import pytest

from jobtop.analysis.jobs.lookup import id_to_act_on
from jobtop.errors import BadInputError, RefusedError
from jobtop.sample.probes import SlurmJob, Traces
from jobtop_tui.cli.options import find_job
from tests.support.samples import Machine, findings_of
from tests.support.typed import INIT, ROOT, STEP, started

TASK = {"SLURM_JOB_ID": "7", "SLURM_ARRAY_JOB_ID": "5", "SLURM_ARRAY_TASK_ID": "1", "SLURMD_NODENAME": "n"}
SLUID = "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0"


def jobs(snapshot):
    found = {job.id: sorted(job.pids) for job in snapshot.jobs if job.id != "system"}
    assert all(p.job == "system" or p.pid in found[p.job] for p in snapshot.processes)
    return found


def test_a_job_takes_its_arrays_id_once_a_member_has_the_tags_and_keeps_its_number():
    machine, holder = Machine(), started(10, STEP, "sleep 100000000", **ROOT)
    assert jobs(machine.tick(INIT, STEP, holder)) == {"slurm:7": [10]}
    snapshot = machine.tick(INIT, STEP, holder, started(11, STEP, "python a.py", tags=TASK))
    assert jobs(snapshot) == {"slurm:5_1": [10, 11]}
    assert {find_job(snapshot, given).id for given in ("5_1", "slurm:5_1", "7", "slurm:7")} == {"slurm:5_1"}
    with pytest.raises(BadInputError):
        find_job(snapshot, "slurm:5")  # as the epilog of the array's last task asks


def test_a_job_that_inherited_a_tasks_tags_does_not_pass_for_that_task():
    other = started(6, 1, "slurmstepd: [9.batch]", **ROOT)
    heir = started(12, other, "python b.py", tags=TASK | {"SLURM_JOB_ID": "9"})
    machine, everyone = Machine(), (INIT, STEP, other, started(11, STEP, "python a.py", tags=TASK), heir)
    assert jobs(machine.tick(*everyone)) == {"slurm:7": [11], "slurm:9": [12]}
    said = Traces(slurm_jobs={"7": SlurmJob(False, shown_id="5_1"), "9": SlurmJob(False, shown_id="9")})
    assert jobs(machine.tick(*everyone, traces=said)) == {"slurm:5_1": [11], "slurm:9": [12]}


def test_an_action_takes_a_tasks_id_only_once_squeue_has_confirmed_it():
    def acted_on(snapshot, given):
        return id_to_act_on(find_job(snapshot, given), given)

    machine, everyone = Machine(), (INIT, STEP, started(11, STEP, "python a.py", tags=TASK))
    snapshot = machine.tick(*everyone)
    for given in ("5_1", "slurm:5_1"):
        with pytest.raises(RefusedError, match="give its number, 7"):
            acted_on(snapshot, given)
    assert acted_on(snapshot, "7") == acted_on(snapshot, "a.py") == "slurm:7"
    said = Traces(slurm_jobs={"7": SlurmJob(False, shown_id="5_1")})
    assert acted_on(machine.tick(*everyone, traces=said), "5_1") == "slurm:5_1"

    last = started(11, STEP, "python a.py", tags=TASK | {"SLURM_ARRAY_JOB_ID": "7"})
    assert acted_on(Machine().tick(INIT, STEP, last), "7_1") == "slurm:7_1"


@pytest.mark.parametrize(("leader", "shown"), [("7", "7+0"), ("6", "6+1"), ("5", "7")])
def test_a_part_of_a_heterogeneous_job_has_its_offset(leader, shown):
    tags = {"SLURM_JOB_ID": leader, "SLURM_JOB_ID_HET_GROUP_0": leader, "SLURM_HET_SIZE": "2"}
    assert jobs(Machine().tick(INIT, STEP, started(11, STEP, "a", tags=tags))) == {f"slurm:{shown}": [11]}


@pytest.mark.parametrize("context", ["prolog_task", "prolog_srun"])
def test_what_a_task_left_is_found_on_a_site_with_a_task_prolog(context):
    left = started(11, 1, "python a.py", tags=TASK | {"SLURM_SCRIPT_CONTEXT": context})
    snapshot = Machine().tick(INIT, left, traces=Traces(slurm_jobs={"7": SlurmJob(True)}))
    [finding] = findings_of(snapshot, "orphans")
    assert "outlived slurm:5_1" in finding.summary


def test_a_cgroup_that_is_named_by_sluid_holds_a_numbered_job():
    step = started(5, 1, "slurmstepd: [7.0]", cgroup=f"{SLUID}/slurm", **ROOT)
    detached = started(11, 1, "python a.py", cgroup=f"{SLUID}/user/task_0")
    assert jobs(Machine().tick(INIT, step, detached)) == {"slurm:7": [11]}
    assert jobs(Machine().tick(INIT, detached)) == {"slurm:sEKNKTV3WPV500": [11]}


@pytest.mark.parametrize(
    ("cgroup", "tags", "shown", "given"),
    [
        (None, {"PBS_JOBID": "7.head", "PBS_JOBNAME": "sweep"}, "pbs:7.head", "7"),
        (None, {"PBS_JOBID": "7[2].head", "PBS_JOBNAME": "sweep"}, "pbs:7[2].head", "7[2]"),
        ("/pbs_jobs.service/jobs/7.1/1", {"PBS_JOBID": "7.head", "PBS_JOBNAME": "sweep"}, "pbs:7.head", "7"),
        (None, {"LSB_JOBID": "7", "LSB_JOBINDEX": "0", "LSB_JOBNAME": "sweep"}, "lsf:7", "7"),
        (
            "/lsf/c/job.7.11.99",
            {"LSB_JOBID": "7", "LSB_JOBINDEX": "2", "LSB_JOBNAME": "sweep"},
            "lsf:7[2]",
            "7[2]",
        ),
    ],
)
def test_pbs_and_lsf_jobs_are_jobs(cgroup, tags, shown, given):
    daemon = started(9, 1, "/usr/sbin/pbs_mom", **ROOT)
    script = started(10, daemon, "bash job.sh", cgroup=cgroup, tags=tags)
    untagged = started(11, script, "python a.py", cgroup=cgroup)
    snapshot = Machine().tick(INIT, daemon, script, untagged, started(12, 1, "b", cgroup=cgroup, tags=tags))
    assert jobs(snapshot) == {shown: [10, 11, 12]}
    job = find_job(snapshot, given)
    assert (job.kind, job.name) == (shown[:3], "sweep")


def test_a_job_has_the_gpus_that_slurm_gave_it():
    snapshot = Machine().tick(INIT, STEP, started(11, STEP, "a", tags=TASK | {"SLURM_JOB_GPUS": "2,3"}))
    assert find_job(snapshot, "7").given_gpus == ("2", "3")


def test_a_name_never_gives_an_action_another_users_job():
    snapshot = Machine().tick(INIT, started(11, 1, "python a.py"))
    assert find_job(snapshot, "a.py", lambda: "ml", own_only=True).id == "tree:11"
    assert find_job(snapshot, "tree:11", lambda: "root", own_only=True).id == "tree:11"
    with pytest.raises(RefusedError, match=r"belongs to ml.*tree:11"):
        find_job(snapshot, "a.py", lambda: "root", own_only=True)


def test_an_idle_allocation_belongs_to_the_user_that_slurm_names():
    machine, everyone = Machine(), (INIT, STEP, started(10, STEP, "sleep 100000000", **ROOT))
    machine.tick(*everyone)
    said = Traces(slurm_jobs={"7": SlurmJob(False, shown_id="7", user="ana")})
    assert find_job(machine.tick(*everyone, traces=said), "7").user == "ana"
