"""Open files, tasks and time limits on made-up machines."""

import pytest
from msgspec.structs import replace
from prometheus_client import generate_latest

from jobtop.analysis.limits.count_history import CountHistory
from jobtop.metrics import Metrics
from jobtop.remote.summary import summarise
from jobtop.sample.probes import Count, SlurmJob, Traces
from jobtop.sample.tick import CgroupSample
from jobtop.snapshot import time_left
from jobtop.sources.probes.counts.files import kinds_of
from jobtop.units import DAY, GIB, MIB
from jobtop_tui.cli.plain import snapshot_lines
from jobtop_tui.drawing.limits import limits_page
from jobtop_tui.drawing.styled_text import text_of
from tests.support.samples import START, Machine, by_pid, findings_of, limit_of, process


def open_files(counts, *holders, slurm_jobs=None):
    """A snapshot for each count of open files, which every holder has."""
    machine, holders = Machine(), holders or [process(10)]
    for used in counts:
        found = [
            Count(used, 1024, p.id, hard_limit=4096, newest=(("sockets", 9), ("pipes", 1))) for p in holders
        ]
        yield machine.tick(*holders, traces=Traces(counts=tuple(found), slurm_jobs=slurm_jobs))


def in_pids_cgroup(pid, ppid=1, **fields):
    found = process(pid, ppid, **fields)
    return replace(found, launch=replace(found.launch, pids_cgroup="/job/step"))


def slurm_task(**tags):
    return process(10, cgroup="/slurm/uid_1000/job_7/step_0", tags={"SLURM_JOB_ID": "7", **tags})


def test_a_leak_of_sockets_is_forecast_and_is_no_oom():
    *_, snapshot = open_files(range(100, 700, 10))
    limit, (finding,) = limit_of(snapshot, "files"), snapshot.findings
    assert (limit.used, limit.limit, limit.growth) == (690, 1024, pytest.approx(10))
    assert limit.forecast.seconds == pytest.approx(33.4, rel=0.05)
    assert (finding.kind, finding.pids, finding.action) == ("limit-soon", (10,), None)
    assert finding.summary.endswith("sockets pile up, 600/min")
    assert "prlimit --pid 10 --nofile=4096" in finding.remedy
    job = snapshot.jobs[0]
    assert (job.limit, job.oom_seconds, by_pid(snapshot)[10].oom_seconds) == (None, None, None)
    assert job.first_limit == limit.name
    assert summarise(snapshot).oom is None


def test_a_count_that_comes_to_rest_just_under_its_limit_is_healthy():
    *_, snapshot = open_files([*range(100, 1010, 10), *[1000] * 30])
    assert not snapshot.findings


def test_counts_are_shown_as_counts():
    *_, snapshot = open_files(range(100, 700, 10))
    (row,) = (line for line in snapshot_lines(snapshot, ascii=False) if line.startswith("files"))
    assert row.split()[:6] == ["files", "690/1024", "RLIMIT_NOFILE", "of", "10", "full"]
    assert "+600/min" in "".join(map(text_of, limits_page(snapshot, 80)))
    series = [line for line in generate_latest(Metrics(snapshot)).decode().splitlines() if '"files"' in line]
    names = {line.partition("{")[0].removeprefix("jobtop_count_limit_") for line in series}
    assert names == {"size", "used", "reached_seconds"}
    assert all('name="RLIMIT_NOFILE"' in line for line in series)


@pytest.mark.parametrize(("used", "listed", "found"), [(50, 0, 0), (1000, 1, 0), (1023, 1, 1)])
def test_a_steady_count_is_a_finding_only_at_its_limit(used, listed, found):
    for snapshot in open_files([used] * 30):
        assert (sum(limit.is_count for limit in snapshot.limits), len(snapshot.findings)) == (listed, found)


@pytest.mark.parametrize("counts", [[*range(20, 260, 20), *[260] * 60], [*range(100, 400, 50)] * 20])
def test_a_start_up_and_a_busy_server_are_healthy(counts):
    assert not any(snapshot.findings for snapshot in open_files(counts))


def test_ranks_with_the_same_leak_are_one_finding():
    *_, snapshot = open_files(range(100, 700, 10), process(10), process(11, 10, session=10))
    assert [finding.pids for finding in snapshot.findings] in ([(10, 11)], [(11, 10)])


@pytest.mark.parametrize("piles", ["threads", "child processes", "zombies"])
def test_the_process_that_piles_up_tasks_is_named_and_not_the_one_that_has_most(piles):
    machine, state = Machine(), "zombie" if piles == "zombies" else "sleeping"
    for second in range(1, 60):
        born = range(second * (piles != "threads"))
        children = [in_pids_cgroup(100 + n, 11, state=state, session=11, start_time=START + n) for n in born]
        leaker = in_pids_cgroup(11, threads=1 + second - len(children))
        traces = Traces(counts=(Count(301 + second, 400, cgroup="/job"),))
        snapshot = machine.tick(in_pids_cgroup(10, threads=300), leaker, *children, traces=traces)
    (finding,) = findings_of(snapshot, "limit-soon")
    assert finding.pids == (11,)
    assert f"{piles} pile up in train.py 11, 60/min" in finding.summary


def test_a_refused_fork_is_a_finding_although_the_tasks_have_gone():
    machine = Machine()
    counts = [Count(5, 100, cgroup="/job", refused=refused) for refused in (7, 7, 8)]
    snapshots = [machine.tick(in_pids_cgroup(10), traces=Traces(counts=(count,))) for count in counts]
    assert [len(snapshot.findings) for snapshot in snapshots] == [0, 0, 1]


@pytest.mark.parametrize(
    ("counts", "later", "blamed"),
    [(range(400, 1020, 10), 1, True), (range(400, 1020, 10), 600, False), ([1000] * 30, 1, False)],
)
def test_a_verdict_blames_only_a_count_that_was_reaching_its_limit_at_the_end(counts, later, blamed):
    history = CountHistory()
    for snapshot in open_files(counts):
        history.add(snapshot)
    assert ("run out of open files" in " ".join(history.verdict(snapshot.clock + later))) == blamed


@pytest.mark.parametrize(("seconds", "first"), [(70, "time"), (900, "RLIMIT_NOFILE of 10")])
def test_a_job_knows_which_limit_comes_first(seconds, first):
    jobs = {"7": SlurmJob(False, START + seconds)}  # squeue knows of an extension
    task = slurm_task(SLURM_JOB_END_TIME=f"{START + 65:.0f}")
    *_, snapshot = open_files(range(100, 700, 10), task, slurm_jobs=jobs)
    assert (snapshot.jobs[0].first_limit, time_left(snapshot.jobs[0], snapshot)) == (first, seconds - 60)
    assert bool(snapshot.findings) == (first != "time")
    assert any(
        line.startswith("time") and "slurm:7" in line for line in snapshot_lines(snapshot, ascii=False)
    )


def test_memory_can_come_before_the_time_limit():
    machine, task = Machine(), slurm_task(SLURM_JOB_END_TIME=f"{START + 900:.0f}")
    for second in range(30):
        cgroup = CgroupSample("/slurm/uid_1000/job_7", GIB, held=second * 10 * MIB)
        snapshot = machine.tick(task, cgroups=(cgroup,))
    assert (snapshot.jobs[0].first_limit, snapshot.jobs[0].end_time) == (cgroup.path, START + 900)


def test_a_job_with_no_time_limit_has_no_end():
    task = slurm_task(SLURM_JOB_END_TIME=f"{START + 364 * DAY:.0f}")
    assert Machine().tick(task).jobs[0].end_time is None


@pytest.mark.parametrize(
    ("links", "words"),
    [
        (["socket:[1]", "socket:[2]", "pipe:[3]"], "sockets"),
        (["anon_inode:[eventfd]"], "eventfd descriptors"),
        (["/srv/a.log"] * 3, "descriptors for /srv/a.log"),
        (["/dev/shm/t_1 (deleted)", "/dev/shm/t_2 (deleted)"], "files in /dev/shm such as t_1"),
        ([f"/data/{n}/a.jpg" for n in range(9)], "files in /data such as 0/a.jpg"),
        (["/srv/\x1b]0;x"], "descriptors for /srv/?]0;x"),
    ],
)
def test_descriptors_are_put_in_words(links, words):
    assert kinds_of(links)[0][0] == words
