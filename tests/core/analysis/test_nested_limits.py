"""One limit for a job however its cgroups nest, and a container's own /dev/shm."""

import pytest
from msgspec.structs import replace

from jobtop.postmortem.tracker import JobTracker
from jobtop.run.warnings import Warnings
from jobtop.sample.probes import ShmMount, Traces
from jobtop.sample.tick import CgroupSample, OomKill, Sample
from jobtop.units import GIB, MIB
from tests.support.samples import HOST, Machine, findings_of, process

JOB = "/slurm/uid_1000/job_7"
STEP = f"{JOB}/step_0"
TASK = process(10, cgroup=STEP, rss=MIB, tags={"SLURM_JOB_ID": "7"})


def nested(step_limit, held=MIB, **step):
    sizes = {"held": held, "shared": held, "heap": 0}
    return CgroupSample(JOB, GIB, **sizes), CgroupSample(STEP, step_limit, **sizes, **step)


def cgroup_rows(snapshot):
    return {limit.name: limit.job for limit in snapshot.limits if limit.kind == "cgroup"}


@pytest.mark.parametrize(
    ("cgroups", "rows"),
    [
        (nested(GIB), [JOB]),
        (nested(2 * GIB), [JOB]),
        (nested(GIB // 2), [JOB, STEP]),
        (nested(GIB, high=GIB // 2), [JOB, STEP]),
        (nested(GIB, swap_limit=0), [JOB, STEP]),
    ],
)
def test_a_step_has_a_row_only_if_its_limit_is_tighter(cgroups, rows):
    assert cgroup_rows(Machine().tick(TASK, cgroups=cgroups)) == dict.fromkeys(rows, "slurm:7")


def test_a_jobs_own_limit_stays_under_a_lower_one_that_it_shares():
    cgroups = *nested(GIB), CgroupSample("/slurm", GIB // 2, held=MIB)
    snapshot = Machine().tick(TASK, process(11, cgroup="/slurm/other", rss=MIB), cgroups=cgroups)
    assert cgroup_rows(snapshot) == {JOB: "slurm:7", "/slurm": None}


def test_the_limit_on_all_jobs_is_not_that_of_one_that_runs_alone():
    cgroups = *nested(GIB), CgroupSample("/slurm", 64 * GIB, held=MIB)
    assert cgroup_rows(Machine().tick(TASK, cgroups=cgroups)) == {JOB: "slurm:7", "/slurm": None}


@pytest.mark.parametrize("step_limit", [GIB, GIB - 2 * MIB, GIB - 40 * MIB])
def test_a_job_gets_one_finding_and_one_warning_for_each_threshold(step_limit):
    machine, warnings, lines, tracker = Machine(), Warnings(), [], None
    for held in range(600 * MIB, 980 * MIB, 4 * MIB):
        fields = {
            "cgroups": nested(step_limit, held),
            "attached": TASK.id,
            "outside_cgroups": frozenset({JOB}),
        }
        snapshot = machine.tick(TASK, **fields)
        sample = Sample(machine.clock, machine.clock, HOST, **fields)
        tracker = tracker or JobTracker(replace(sample, changed=(TASK,)), snapshot)
        tracker.add(sample, snapshot)
        lines += warnings.lines(tracker)
    assert [finding.job for finding in findings_of(snapshot, "oom-soon")] == ["slurm:7"]
    assert len(lines) == (2 if step_limit > 1000 * MIB else 4)
    kill = OomKill(machine.clock + 1, 10, "python", cgroup=STEP, limit_cgroup=STEP)
    tracker.add(replace(sample, clock=kill.clock, oom_kills=(kill,)), snapshot)
    assert (tracker.kills[0].proven, tracker.kills[0].limit.limit.limit) == (True, step_limit)


def test_a_user_sees_only_the_limits_over_their_own_processes():
    machine, bob = Machine(user="bob"), process(11, cgroup="/slurm/bob", user="bob", rss=MIB)
    for second in range(60):
        cgroups = *nested(GIB, second * 10 * MIB), CgroupSample("/slurm", 900 * GIB, held=GIB)
        snapshot = machine.tick(TASK, bob, cgroups=cgroups)
    assert ([limit.name for limit in snapshot.limits], snapshot.findings) == (["RAM", "/slurm"], ())


def test_a_job_that_fills_its_own_dev_shm_is_told_of_that_and_not_of_its_cgroup():
    machine, task = Machine(), replace(TASK, launch=replace(TASK.launch, shm_device=45))
    for used in range(0, 120 * MIB, 4 * MIB):
        traces = Traces(shm_mounts=(ShmMount(45, used, 200 * MIB),))
        snapshot = machine.tick(task, cgroups=nested(GIB, used), traces=traces)
    (finding,) = snapshot.findings
    assert finding.summary.startswith("The /dev/shm of slurm:7 (200M) runs out in ~21s")
    assert [limit.kind for limit in snapshot.limits if limit.forecast] == ["shm"]
    assert snapshot.jobs[0].limit == GIB


@pytest.mark.parametrize(("in_shm", "warned"), [(True, "shm"), (False, "cgroup")])
def test_a_dev_shm_that_is_read_late_is_still_the_first_limit_to_be_named(in_shm, warned):
    machine, task = Machine(), replace(TASK, launch=replace(TASK.launch, shm_device=45))
    kinds = set()
    for used in range(0, 120 * MIB, 4 * MIB):
        mounts = (ShmMount(45, used if in_shm else 8 * MIB, 200 * MIB),) if used > 20 * MIB else ()
        snapshot = machine.tick(task, cgroups=nested(400 * MIB, used), traces=Traces(shm_mounts=mounts))
        kinds |= {limit.kind for limit in snapshot.limits if limit.forecast}
    assert kinds == {warned}
