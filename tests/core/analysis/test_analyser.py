import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from jobtop.sample.process import Launch, Overlap
from jobtop.sample.tick import CgroupSample, Exit, OomKill
from jobtop.snapshot import sum_of_known
from jobtop.units import GIB
from tests.support.samples import START, Machine, by_pid, findings_of, limit_of, process


def test_cpu_is_unknown_at_first_and_falls_to_zero_without_any_change():
    machine = Machine()
    percents = [
        by_pid(machine.tick(process(5, cpu_seconds=s), seconds=2))[5].cpu_percent for s in (9, 10, 10)
    ]
    assert percents == [None, 50, 0]


def test_a_process_that_did_not_change_is_the_same_object():
    machine = Machine()
    snapshots = [machine.tick(process(5), process(6, rss=n)) for n in range(4)]
    assert by_pid(snapshots[-1])[5] is by_pid(snapshots[-2])[5]


def test_one_user_sees_only_their_own():
    snapshot = Machine(user="ml").tick(process(5), process(6, user="other", uid=7))
    assert [p.pid for p in snapshot.processes] == [pid for job in snapshot.jobs for pid in job.pids] == [5]


def test_a_job_is_not_named_for_a_brief_command_that_came_first():
    machine = Machine()
    shell = replace(process(5, name="sh", start_time=START), launch=Launch(("sh", "-c", "mkdir out; train")))
    machine.tick(shell, replace(process(6, 5, "mkdir", start_time=START), launch=Launch(("mkdir", "out"))))
    assert machine.tick(shell, process(7, 5, start_time=START + 2)).jobs[0].name == "train.py"


TABLES = st.dictionaries(
    st.integers(1, 12),
    st.tuples(st.integers(0, 13), st.integers(0, 2), st.sampled_from(["sleeping", "zombie"])),
)


@given(st.lists(TABLES, max_size=6))
def test_every_process_is_in_exactly_one_job_whatever_the_tree(tables):
    machine = Machine()
    for table in tables:
        processes = [process(pid, ppid, start_time=START + n, state=s) for pid, (ppid, n, s) in table.items()]
        snapshot = machine.tick(*processes, seconds=30)
        members = sorted((pid, job.id) for job in snapshot.jobs for pid in job.pids)
        assert members == sorted((p.pid, p.job) for p in snapshot.processes)
        assert {p.id for p in snapshot.processes} == {p.id for p in processes}


FIGURES = st.fixed_dictionaries(
    {
        "ppid": st.integers(0, 5),
        "start_time": st.sampled_from([START, START + 1]),
        "rss": st.sampled_from([0, GIB, 3 * GIB]),
        "overlap": st.sampled_from([None, Overlap(GIB // 2, GIB // 4)]),
        "cpu_seconds": st.integers(0, 2),
        "read_rate": st.sampled_from([None, 0, 5]),
    }
)


@given(st.lists(st.dictionaries(st.integers(1, 5), FIGURES), max_size=6))
def test_a_jobs_figures_are_the_sums_of_its_processes_whatever_came_before(tables):
    machine = Machine()
    for table in tables:
        snapshot = machine.tick(
            *(process(pid, write_rate=it["read_rate"], **it) for pid, it in table.items())
        )
        for job in snapshot.jobs:
            members = [by_pid(snapshot)[pid] for pid in job.pids]
            assert job.held == sum(p.held for p in members)
            assert job.memory == sum(p.rss if p.pss is None else p.pss for p in members)
            assert job.read_rate == job.write_rate == sum_of_known(p.read_rate for p in members)
            assert job.cpu_percent == pytest.approx(sum_of_known(p.cpu_percent for p in members), abs=0.1)


def test_a_chain_of_ten_thousand_is_no_trouble():
    assert len(Machine().tick(*(process(pid, pid - 1) for pid in range(2, 10002))).processes) == 10000


def counters(kills):
    return CgroupSample("/a", oom_kills=kills), CgroupSample("/a/job", oom_kills=kills)


def end(wait_status, kills=0, log=()):
    machine, root = Machine(), process(10, cgroup="/a/job")
    machine.tick(root, attached=root.id, cgroups=counters(0))
    logged = tuple(OomKill(machine.clock, pid, name, cgroup="/a/job") for pid, name in log)
    exited = Exit(root.id, wait_status)
    return machine.tick(attached=root.id, exit=exited, cgroups=counters(kills), oom_kills=logged).ending


def test_an_ending_is_an_oom_kill_only_on_evidence():
    assert end(9, kills=1).cause == "oom-killed"
    assert end(None, kills=1, log=[(10, "python")]).cause == "oom-killed"
    assert end(137 << 8, kills=1).cause == "oom-killed"
    assert (end(9).cause, end(9).signal) == ("signalled", 9)
    assert (end(137 << 8).cause, end(137 << 8).exit_code) == ("exited", 137)
    assert end(9, kills=1, log=[(11, "python")]).cause == "signalled"
    assert end(None, kills=1).cause == "unknown"


def test_a_parents_counter_is_evidence_only_once_the_jobs_own_cgroup_is_gone():
    def cause(*own):
        machine, root = Machine(), process(10, cgroup="/a/job")
        machine.tick(root, attached=root.id, cgroups=counters(0))
        cgroups = (CgroupSample("/a", oom_kills=1), *own)
        return machine.tick(attached=root.id, exit=Exit(root.id, 9), cgroups=cgroups).ending.cause

    assert (cause(CgroupSample("/a/job", oom_kills=0)), cause()) == ("signalled", "oom-killed")


def test_a_launcher_that_gives_up_after_a_workers_oom_kill_says_both():
    ending = end(1 << 8, kills=1)
    assert ending.cause == "exited"
    assert "code 1, after the kernel OOM-killed" in ending.summary


def test_a_launcher_that_is_killed_just_after_its_workers_oom_kill_was_not_the_victim():
    machine, root = Machine(), process(10, cgroup="/a/job")
    machine.tick(root, process(11, 10, cgroup="/a/job"), attached=root.id, cgroups=counters(0))
    machine.tick(root, attached=root.id, cgroups=counters(1))
    assert (
        machine.tick(attached=root.id, exit=Exit(root.id, 9), cgroups=counters(1)).ending.cause == "signalled"
    )


def test_a_neighbours_oom_kill_does_not_explain_a_plain_exit_137():
    machine, root = Machine(), process(10, cgroup="/a/job")
    shared = {"attached": root.id, "outside_cgroups": frozenset({"/a/job"})}
    machine.tick(root, cgroups=counters(0), **shared)
    assert machine.tick(exit=Exit(root.id, 137 << 8), cgroups=counters(1), **shared).ending.cause == "exited"


def test_one_kill_is_one_finding_for_ten_minutes():
    machine = Machine()
    assert not machine.tick(cgroups=counters(3)).findings  # of unknown age
    (finding,) = findings_of(machine.tick(cgroups=counters(4)), "oom-killed")
    assert "a process in /a/job" in finding.summary
    assert findings_of(machine.tick(cgroups=counters(4), seconds=590), "oom-killed")
    assert not machine.tick(cgroups=counters(4), seconds=20).findings


def test_a_kill_elsewhere_on_the_host_is_not_blamed_on_a_container():
    logged = (OomKill(START, None, "other", cgroup="/b", limit_cgroup="/b"),)
    assert not Machine().tick(cgroups=counters(0), oom_kills=logged).findings
    assert Machine().tick(cgroups=counters(0), oom_kills=logged, complete=True).findings


@pytest.mark.parametrize(
    ("closed", "kills", "unchecked"), [(True, 1, True), (True, 0, False), (False, 1, False)]
)
def test_kills_of_unknown_age_leave_the_rule_unchecked_for_ten_minutes(closed, kills, unchecked):
    machine = Machine()
    snapshots = [machine.tick(host={"oom_kills": kills}, log_closed=closed, seconds=600) for _ in range(2)]
    assert ["oom-killed" in snapshot.unchecked for snapshot in snapshots] == [unchecked, False]


@pytest.mark.parametrize(("cgroup", "job"), [("/session", None), ("/slurm/uid_1000/job_7", "slurm:7")])
def test_a_kill_is_put_down_to_a_job_only_if_the_cgroup_is_that_jobs_own(cgroup, job):
    machine, victim, survivor = Machine(), process(10, cgroup=cgroup), process(20, cgroup=cgroup)
    machine.tick(victim, survivor, cgroups=(CgroupSample(cgroup, limit=1000, oom_kills=0),))
    snapshot = machine.tick(survivor, cgroups=(CgroupSample(cgroup, limit=1000, oom_kills=1),))
    assert [finding.job for finding in findings_of(snapshot, "oom-killed")] == [job]


def test_a_job_its_processes_and_its_limit_hold_the_same_memory():
    parent = process(10, rss=3 * GIB, cache=GIB, overlap=Overlap(GIB // 2, GIB // 2))
    child = process(11, 10, session=10, rss=GIB, overlap=Overlap(GIB // 2, GIB // 2))
    snapshot = Machine(limit=8 * GIB).tick(parent, child)
    (job,) = snapshot.jobs
    assert job.held == sum(p.held for p in snapshot.processes) == limit_of(snapshot, "manual").used == 2 * GIB
    assert job.memory == 3 * GIB
