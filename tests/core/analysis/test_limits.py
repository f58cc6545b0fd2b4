"""Limits, forecasts and `oom-soon` on made-up machines."""

import pytest

from jobtop.config import Config
from jobtop.config.findings import FindingsConfig
from jobtop.sample.gpu import GpuProcess, GpuReading, GpuSample
from jobtop.sample.probes import SlurmJob, Traces
from jobtop.sample.process import Overlap
from jobtop.sample.tick import CgroupSample
from jobtop.units import GIB, MIB, format_growth
from tests.support.samples import START, Machine, by_pid, findings_of, limit_of, process
from tests.support.typed import INIT, started

RATE = 10 * MIB


def leak(machine=None, others=(), limit=4 * GIB, cgroup="/job", traces=None, **leaker):
    """A minute in which pid 10 leaks in a cgroup."""
    machine = machine or Machine()
    for second in range(60):
        size = GIB + second * RATE
        held = size + sum(other.rss for other in others)
        fields = {name: value(size) if callable(value) else value for name, value in leaker.items()}
        snapshot = machine.tick(
            process(10, rss=size, cgroup=cgroup, **fields),
            *others,
            cgroups=(CgroupSample(cgroup, limit=limit, held=held, heap=held, shared=0, cache=0),),
            traces=traces or Traces(),
        )
    return snapshot


def test_the_leaker_gets_the_forecast_and_the_largest_is_the_victim():
    snapshot = leak(others=[process(11, 10, rss=2 * GIB, cgroup="/job")], limit=6 * GIB)
    limit, left = limit_of(snapshot, "cgroup"), (3 * GIB - 59 * RATE) / RATE
    assert limit.forecast.seconds == pytest.approx(left, rel=0.05)
    assert (limit.growing, limit.victim) == ((10,), 11)
    assert [by_pid(snapshot)[pid].oom_seconds for pid in (10, 11)] == [limit.forecast.seconds, None]
    assert findings_of(snapshot, "oom-soon")[0].pids == (10,)


def test_a_process_that_the_kernel_spares_is_not_the_victim():
    spared = process(11, 10, rss=2 * GIB, cgroup="/job", oom_adjust=-1000)
    assert limit_of(leak(others=[spared], limit=6 * GIB), "cgroup").victim == 10


@pytest.mark.parametrize(("elsewhere", "reached"), [(0, False), (RATE, True)])
def test_a_leak_that_its_own_cgroup_will_end_is_no_danger_to_those_above(elsewhere, reached):
    machine = Machine()
    for second in range(60):
        own, whole = GIB + second * RATE, GIB + second * (RATE + elsewhere)
        cgroups = [CgroupSample(path, 2 * GIB, held=own) for path in ("/all/job/step", "/all/job")]
        snapshot = machine.tick(
            process(10, rss=own, cgroup="/all/job/step"),
            cgroups=(*cgroups, CgroupSample("/all", 6 * GIB, held=whole)),
            host={"memory_available": 8 * GIB - whole},
        )
    forecast = {limit.name: limit.forecast is not None for limit in snapshot.limits}
    assert forecast == {"/all/job": True, "/all": reached, "RAM": False}


def test_the_root_of_a_cgroup_namespace_is_called_the_container():
    snapshot = leak(others=[process(11, cgroup="/")], cgroup="/")
    assert findings_of(snapshot, "oom-soon")[0].summary.startswith("The container reaches its 4G limit")


def test_a_zombie_does_not_go_on_growing():
    machine = Machine()
    assert by_pid(leak(machine))[10].growth
    snapshot = machine.tick(process(10, state="zombie", cgroup="/job"), seconds=0.5)
    assert (by_pid(snapshot)[10].growth, snapshot.jobs[0].growth) == (None, None)


def test_a_limit_beyond_the_horizon_is_forecast_but_no_finding():
    snapshot = leak(Machine(Config(findings=FindingsConfig(oom_horizon=60))))
    assert limit_of(snapshot, "cgroup").forecast
    assert not findings_of(snapshot, "oom-soon")


def test_a_rise_of_the_host_with_no_cause_is_a_finding_only_once_it_has_lasted():
    machine = Machine()
    snapshots = [machine.tick(host={"memory_available": (400 - second) * GIB}) for second in range(200)]
    assert limit_of(snapshots[60], "host").forecast
    assert [bool(findings_of(snapshots[second], "oom-soon")) for second in (60, 199)] == [False, True]


def test_a_trickle_into_a_tmpfs_is_not_the_cause_of_a_rise_of_the_host():
    machine, found = Machine(), []
    for second in range(200):
        snapshot = machine.tick(host={"memory_available": (400 - second) * GIB, "shared": second * RATE})
        found.append(findings_of(snapshot, "oom-soon"))
    assert not found[60]
    assert found[199][0].summary.endswith(": it grows 60G/min")
    assert "tmpfs" not in found[199][0].remedy


def test_a_process_is_not_charged_with_more_growth_than_its_own():
    machine = Machine()
    for second in range(60):
        cgroups = (CgroupSample("/job", 9 * GIB, held=3 * second * RATE, shared=2 * second * RATE),)
        snapshot = machine.tick(process(10, rss=second * RATE, cgroup="/job"), cgroups=cgroups)
    (finding,) = findings_of(snapshot, "oom-soon")
    own = format_growth(by_pid(snapshot)[10].growth)
    assert by_pid(snapshot)[10].growth == pytest.approx(RATE, rel=0.1)
    assert finding.summary.endswith(f" 10 grows {own}, of 1.8G/min in all")


def test_a_leak_that_is_killed_and_restarted_is_forecast_each_time():
    machine = Machine()
    for second in range(460):
        life, age = divmod(second, 100)
        snapshot = machine.tick(cgroups=(CgroupSample("/job", 100 * RATE, held=age * RATE, oom_kills=life),))
    assert limit_of(snapshot, "cgroup").forecast.seconds == pytest.approx(41, rel=0.1)


@pytest.mark.parametrize(("time_left", "warned"), [(100, False), (9000, True)])
def test_no_warning_if_slurm_ends_the_job_first(time_left, warned):
    traces = Traces(slurm_jobs={"7": SlurmJob(ended=False, end_time=START + time_left)})
    snapshot = leak(cgroup="/slurm/uid_1000/job_7/step_0", tags={"SLURM_JOB_ID": "7"}, traces=traces)
    assert bool(findings_of(snapshot, "oom-soon")) == warned


def test_a_parent_is_judged_by_its_own_usage_and_can_bind_first():
    machine = Machine()
    for second in range(60):
        size = GIB + second * RATE
        cgroups = CgroupSample("/p/a", 4 * GIB, held=size), CgroupSample("/p", 8 * GIB, held=size + 6 * GIB)
        snapshot = machine.tick(process(10, rss=size, cgroup="/p/a"), cgroups=cgroups)
    assert by_pid(snapshot)[10].oom_limit == "/p"
    assert [finding.id for finding in findings_of(snapshot, "oom-soon")] == ["oom-soon:/p"]


@pytest.mark.parametrize(("allowed", "free", "extra"), [(None, 5, 5), (3, 5, 2), (9, 5, 5), (1, 5, 0)])
def test_swap_adds_the_lesser_of_what_is_allowed_and_what_is_free(allowed, free, extra):
    cgroup = CgroupSample("/job", limit=10, held=4, swap=1, swap_limit=allowed)
    snapshot = Machine().tick(cgroups=(cgroup,), host={"swap_total": 20, "swap_free": free})
    assert (limit_of(snapshot, "cgroup").used, limit_of(snapshot, "cgroup").limit) == (5, 11 + extra)


def test_memory_high_throttles_and_is_never_forecast():
    machine = Machine()
    for second in range(60):
        cgroup = CgroupSample("/job", high=GIB, held=GIB - (60 - second) * MIB, throttles=second)
        limit = limit_of(machine.tick(cgroups=(cgroup,)), "cgroup")
    assert (limit.throttled, limit.forecast) == (True, None)


def test_an_unreadable_usage_is_unknown():
    limit = limit_of(Machine().tick(cgroups=(CgroupSample("/job", limit=GIB),)), "cgroup")
    assert (limit.used, limit.forecast) == (None, None)


def test_without_a_cgroup_slurm_holds_summed_rss_against_the_allocation():
    step = process(9, name="slurmstepd", uid=0, user="root")
    tagged = {"tags": {"SLURM_JOB_ID": "7"}, "rss": GIB, "rss_limit": 4 * GIB, "overlap": Overlap(MIB, MIB)}
    limit = limit_of(Machine().tick(step, process(10, 9, **tagged), process(11, 10, **tagged)), "slurm")
    assert (limit.name, limit.used, limit.limit) == ("slurm:7", 2 * GIB, 4 * GIB)


def test_a_tree_that_rests_past_the_flag_is_a_finding():
    (finding,) = Machine(limit=GIB).tick(process(10, rss=2 * GIB)).findings
    assert finding.summary == "train.py is past its 1G limit: it holds 2G"


def test_mapped_files_do_not_count_against_the_flag():
    snapshot = Machine(limit=GIB).tick(process(10, rss=900 * MIB, cache=800 * MIB))
    assert limit_of(snapshot, "manual").used == 100 * MIB


def test_a_job_is_measured_by_its_own_cgroup_then_pss_then_rss():
    cgroups = (CgroupSample("/job", held=700),)
    family = [process(pid, ppid, rss=1000, cgroup="/job", session=10) for pid, ppid in ((10, 1), (11, 10))]
    read = [
        process(p.pid, p.ppid, rss=1000, cgroup="/job", session=10, overlap=Overlap(400, 400)) for p in family
    ]
    outsider = frozenset({"/job/other"})
    totals = [
        Machine().tick(*family, cgroups=cgroups),
        Machine().tick(*read, cgroups=cgroups, outside_cgroups=outsider),
        Machine().tick(*family, cgroups=cgroups, own_cgroup="/job"),
    ]
    assert [(s.jobs[0].memory, s.jobs[0].memory_source) for s in totals] == [
        (700, "cgroup"),
        (1200, "pss"),
        (2000, "rss"),
    ]


def test_a_job_has_the_limit_of_a_cgroup_only_while_all_of_it_is_in_there():
    machine, cgroups = Machine(), (CgroupSample("/box", GIB, held=MIB),)
    worker = process(11, 10, rss=MIB, cgroup="/box")
    parents = [process(10, rss=2 * GIB, cgroup=path) for path in ("/free", "/box", "/free")]
    limits = [machine.tick(parent, worker, cgroups=cgroups).jobs[0].limit for parent in parents]
    assert limits == [None, GIB, None]


def test_the_job_of_another_jobtop_run_has_the_limit_of_the_cgroup_that_they_are_in():
    runner = started(10, 1, "python /bin/jobtop run -- python train.py", cgroup="/box")
    job = started(12, runner, "python train.py", cgroup="/box", tags={"JOBTOP_RUN": "10"})
    others = INIT, runner, started(11, runner, "cat", cgroup="/box")
    snapshot = Machine().tick(*others, job, cgroups=(CgroupSample("/box", GIB, held=MIB),))
    assert {job.id: job.limit for job in snapshot.jobs if job.limit} == {"run:10": GIB}


@pytest.mark.parametrize(("second", "whole"), [(GIB, 3 * GIB), (None, None)])
def test_a_part_of_a_jobs_gpu_memory_does_not_pass_for_the_whole(second, whole):
    gpu = GpuSample(0, "a", "A100", processes=(GpuProcess(10, 2 * GIB), GpuProcess(11, second)))
    assert Machine().tick(process(10), process(11, 10), gpus=GpuReading((gpu,))).jobs[0].gpu_memory == whole


@pytest.mark.parametrize(("name", "action"), [("python", "gc"), ("julia", "gc"), ("lammps", "kill")])
def test_a_gc_is_offered_only_for_a_runtime_that_has_one(name, action):
    (finding,) = findings_of(leak(name=name), "oom-soon")
    assert (finding.action, "GC" in finding.remedy) == (action, action == "gc")


def test_v1_swap_in_use_counts_against_the_limit_on_memory_and_swap_together():
    cgroup = CgroupSample("/job", 10, held=4, swap=3, swap_limit=0, combined_limit=10)
    limit = limit_of(Machine().tick(cgroups=(cgroup,), host={"swap_total": 9, "swap_free": 5}), "cgroup")
    assert (limit.used, limit.limit) == (7, 10)
