"""Ends that are not the kernel's doing, work that runs outside the tree, and jobs in a node's recording."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys

import pytest
from msgspec.structs import replace

from jobtop.analysis.analyser import Analyser
from jobtop.config import Config
from jobtop.postmortem.report import PostMortem
from jobtop.postmortem.tracker import JobTracker
from jobtop.recording.format import Note, NotedSignal, Origin
from jobtop.recording.writer import Writer
from jobtop.run import memory_limit
from jobtop.sample.process import Overlap
from jobtop.sample.tick import CgroupSample, Exit, OomKill, Sample
from jobtop.units import MIB
from jobtop_tui.cli.commands.check import narrowed
from tests.support import recordings
from tests.support.processes import JOBTOP, run_jobtop, wait_until
from tests.support.samples import HOST, START, Machine, findings_of, process

JOB = "/slurm/uid_1000/job_7"
BATCH, TASK = f"{JOB}/step_batch/task_0", f"{JOB}/step_0/task_0"
SRUN = process(10, name="srun", cgroup=BATCH, start_time=START, rss=4 * MIB)


class Ticks:
    """Makes samples from whole tables of processes, and follows them as `jobtop run` does."""

    def __init__(self, root=None):
        self.root, self.clock, self.samples = root and root.id, START, []
        self._processes = recordings.Processes()

    def add(self, *processes, seconds=1, host_kills=0, **fields):
        self.clock += seconds
        host = replace(HOST, oom_kills=host_kills)
        whole = Sample(self.clock, self.clock, host, processes, attached=self.root, log_closed=True, **fields)
        self.samples.append(self._processes.follow(self._processes.step_to(whole)))

    def report(self, stop="closed", notes=()):
        analyser, (first, *rest) = Analyser(Config()), self.samples
        tracker = JobTracker(first, analyser.analyse(first))
        for sample in rest:
            tracker.add(sample, analyser.analyse(sample))
        return PostMortem(tracker, notes, stop).report()


def task(mebibytes, tasks=1):
    tags = {
        "SLURM_JOB_ID": "7",
        "SLURM_STEP_ID": "0",
        "SLURM_STEP_NUM_TASKS": str(tasks),
        "SLURM_PROCID": "0",
    }
    return process(20, 19, cgroup=TASK, tags=tags, start_time=START + 0.5, rss=mebibytes * MIB)


def cgroups(mebibytes, *leaves):
    held = mebibytes * MIB
    job = CgroupSample(JOB, 200 * MIB, held=held, heap=held, shared=0, oom_kills=0)
    return job, *(CgroupSample(leaf, oom_kills=0) for leaf in leaves)


def step_that_ends(sizes, code, host_kills=0, tasks=1):
    ticks = Ticks(SRUN)
    for size in sizes:
        ticks.add(SRUN, task(size, tasks), cgroups=cgroups(size, BATCH, TASK))
    ticks.add(cgroups=cgroups(4, BATCH), host_kills=host_kills, exit=Exit(SRUN.id, code << 8))
    return ticks.report()


def test_a_step_whose_cgroup_went_with_its_oom_kill_is_known_by_the_hosts_counter():
    report = step_that_ends(range(20, 200, 20), code=1, host_kills=1)
    assert (report.cause, report.exit_code, report.limit) == ("oom-killed", 1, 200 * MIB)
    assert "(python 20 ended just then) at the 200M limit" in report.summary


def test_a_kill_on_the_host_is_not_put_down_to_a_step_that_was_far_from_its_limit():
    report = step_that_ends([40] * 9, code=1, host_kills=1)
    assert report.cause == "exited"
    assert "may have been the job's" in report.summary


def test_a_full_step_that_fails_with_no_kill_on_the_host_was_not_oom_killed():
    assert "OOM" not in step_that_ends(range(20, 200, 20), code=1).summary


@pytest.mark.parametrize(("tasks", "partial"), [(1, False), (8, True)])
def test_tasks_on_other_nodes_are_named_and_leave_no_size_to_suggest(tasks, partial):
    report = step_that_ends([40] * 9, code=0, tasks=tasks)
    assert ("saw 1 of srun's 8 tasks" in report.summary) == partial
    assert (report.suggested_memory is None) == partial


@pytest.mark.parametrize("command", [("srun", "train.py"), ("docker", "run", "job"), ("ssh", "gpu-07")])
def test_a_clients_memory_is_never_the_jobs(command):
    client = replace(SRUN, name=command[0], launch=replace(SRUN.launch, command=command))
    ticks = Ticks(client)
    for _ in range(9):
        ticks.add(client, cgroups=cgroups(4, BATCH))
    ticks.add(cgroups=cgroups(4, BATCH), exit=Exit(client.id, 137 << 8))
    report = ticks.report()
    assert (report.peak_memory, report.limit, report.suggested_memory) == (None, None, None)
    assert "The job's memory is unknown" in report.summary
    assert "limit" not in report.summary


def test_a_batch_job_that_vanishes_far_from_its_limit_points_to_slurm():
    ticks = Ticks(root := replace(task(20), launch=replace(task(20).launch, cgroup=BATCH)))
    for _ in range(3):
        ticks.add(root, cgroups=cgroups(20, BATCH))
    report = ticks.report("cut")
    assert report.cause == "unknown"
    assert "`sacct -j 7`" in report.summary


@pytest.mark.parametrize("last", [180, 195])
def test_a_stall_at_the_limit_does_not_hide_what_grew(last):
    ticks = Ticks(parent := process(10, cgroup=JOB, start_time=START, rss=100 * MIB))
    for step in range(61):
        copied = (last - 100) * MIB * step // 60
        shared = Overlap(*[(100 * MIB - copied) // 2] * 2)
        worker = process(11, 10, cgroup=JOB, start_time=START, rss=100 * MIB, forked=True, overlap=shared)
        ticks.add(replace(parent, overlap=shared), worker, seconds=0.1, cgroups=cgroups(100 + copied // MIB))
    kill = OomKill(ticks.clock + 8, 10, "python", cgroup=JOB, limit_cgroup=JOB)
    ticks.add(
        worker, seconds=8, cgroups=cgroups(100), oom_kills=(kill,), exit=Exit(parent.id, signal.SIGKILL)
    )
    assert "workers' copies" in ticks.report().summary


@pytest.mark.parametrize(("late", "blamed"), [(-20, False), (25, True), (3600, False)])
def test_an_end_just_after_slurms_time_limit_is_put_down_to_it(late, blamed):
    tags = {"SLURM_JOB_ID": "7", "SLURM_JOB_END_TIME": str(int(START) + 100)}
    job = process(11, cgroup=TASK, start_time=START, tags=tags)
    ticks = Ticks(job)
    ticks.add(job)
    ticks.add(job, seconds=99 + late)
    report = ticks.report("cut")
    assert (report.cause, "time limit had run out 25s before" in report.summary) == ("unknown", blamed)
    assert ("That fits scancel" in report.summary) != blamed


@pytest.mark.parametrize(
    ("cgroup", "limit", "sender", "not_sender"),
    [
        (f"/docker/{'ab' * 32}", "container abababababab", "`docker stop`", "kubelet"),
        (f"/machine.slice/libpod-{'ab' * 32}.scope", "container abababababab", "`podman stop`", "kubelet"),
        (f"/kubepods/pod{'c' * 32}/{'ab' * 32}", "container abababababab", "kubelet", "docker"),
        (f"/kubepods/pod{'c' * 32}", f"pod {'c' * 32}", "kubelet", "docker"),
    ],
)
def test_a_stopped_container_is_explained_in_its_own_runtimes_words(cgroup, limit, sender, not_sender):
    job = process(11, cgroup=cgroup, start_time=START, rss=4 * MIB)
    ticks = Ticks(job)
    for _ in range(3):
        cgroups = (CgroupSample(cgroup, limit=200 * MIB, held=30 * MIB),)
        ticks.add(job, cgroups=cgroups, outside_cgroups=frozenset({cgroup}))
    report = ticks.report("cut", [Note("signal", START, START + 1, "", signal=NotedSignal(15, 0))])
    assert f"200M limit of {limit} " in report.summary
    assert (sender in report.summary, not_sender in report.summary) == (True, False)
    assert "More than that counts against the limit" in report.evidence["Memory"][1]


def test_a_sigterm_is_in_the_log_and_the_report_though_jobtop_is_killed_too(spawn, tmp_path):
    file = tmp_path / "job.jobtop"
    stubborn = "import signal, sys; signal.signal(15, signal.SIG_IGN); print(flush=True); sys.stdin.read()"
    command = JOBTOP, "run", "--record", file, "--", sys.executable, "-c", stubborn
    job = spawn.command(*command, stderr=subprocess.PIPE)
    job.stdout.readline()
    job.terminate()
    assert re.search(rf"received SIGTERM from .+ {os.getpid()}\b", job.stderr.readline())

    def is_recorded():
        with contextlib.suppress(ValueError, IndexError):
            return "Signals" in recordings.report_of(file).evidence

    wait_until(is_recorded)
    job.kill()
    job.wait()
    report = recordings.report_of(file)
    assert (report.cause, report.signal, report.stop_signal) == ("unknown", None, signal.SIGTERM)
    assert "was told to stop: jobtop received SIGTERM" in report.verdict[0]


@pytest.mark.parametrize(
    ("floor", "own", "jobs"), [(-1000, -999, 900), (0, 0, 900), (800, 800, 1000), (900, 900, 1000)]
)
def test_jobtop_lowers_its_own_score_before_it_raises_the_jobs(monkeypatch, floor, own, jobs):
    class Score:
        value = 900

        def read_text(self):
            return str(self.value)

        def write_text(self, text):
            if int(text) < floor:
                raise PermissionError
            self.value = int(text)

    monkeypatch.setattr(memory_limit, "_OOM_ADJUST", score := Score())
    monkeypatch.setattr(memory_limit.Cgroups, "lowest_limit", lambda *_: 200 * MIB)
    in_job = memory_limit.MemoryLimit(None).rank_below_job()
    assert score.value == own
    in_job()
    assert score.value == jobs


@pytest.mark.parametrize("was_seen", [True, False])
def test_an_oom_kill_keeps_its_job_and_user_after_the_job_has_gone(was_seen):
    machine, other = Machine(user="ml"), process(5, user="root", uid=0)
    machine.tick(other, *[task(100)] * was_seen, complete=True)
    kill = OomKill(machine.clock + 1, 20, "python", 1000, cgroup=TASK, user=None if was_seen else "ml")
    machine.tick(other, complete=True, oom_kills=(kill,))
    snapshot = machine.tick(other, complete=True, seconds=60)
    [finding] = findings_of(snapshot, "oom-killed")
    assert (finding.job, finding.user) == ("slurm:7", "ml")
    assert narrowed(snapshot, (), "7").findings == (finding,)


def test_another_users_oom_kill_is_left_out_after_the_job_has_gone():
    kill = OomKill(START + 1, 20, "python", 1000, cgroup=TASK, user="ml")
    assert not Machine(user="root").tick(complete=True, oom_kills=(kill,)).findings


@pytest.fixture(scope="module")
def node_file(tmp_path_factory):
    """Job 1000 is OOM-killed after 2 minutes, job 1020 ends after 3, and job 1040 runs to the end."""
    path = tmp_path_factory.mktemp("node") / "node.jobtop"
    machine, analyser = recordings.Machine(41, busy=0, attached=False), Analyser(Config())
    with contextlib.closing(Writer(str(path), Origin())) as writer:
        for tick in range(400):
            if tick < 108:
                machine.grow(512 * MIB)
            machine.oom_kills = int(tick >= 108)
            for pid in {108: range(1000, 1020), 180: range(1020, 1040)}.get(tick, ()):
                machine.end(pid)
            sample = machine.tick()[0]
            writer.add(sample, analyser.analyse(sample))
        writer.save(closing=True)
    return path


def test_one_job_is_taken_out_of_a_nodes_recording(node_file, tmp_path):
    page = tmp_path / "job.html"
    report = json.loads(run_jobtop("report", node_file, "--job", 1000, "--json", "--html", page).stdout)
    assert (report["job"], report["cause"], report["limit"]) == ("slurm:1000", "oom-killed", recordings.LIMIT)
    assert report["end_time"] == pytest.approx(START + 109, abs=1)
    assert "It grew in python 1000" in report["summary"]
    assert "slurm:1000" in page.read_text()
    assert "1020" not in json.dumps(report["evidence"])


def test_a_neighbours_oom_kill_is_not_in_a_jobs_report(node_file):
    text = run_jobtop("report", node_file, "--job", "slurm:1020").stdout
    assert "(slurm:1020, ml) ended" in text
    assert "OOM" not in text


def test_a_jobs_own_recording_keeps_its_exit_status_when_the_job_is_named(tmp_path):
    file, machine = tmp_path / "job.jobtop", recordings.Machine(2)
    origin = Origin(attach=machine.root)
    recordings.record(file, machine, 5, lambda tick: tick == 4 and machine.end(1000, 3 << 8), origin)
    assert json.loads(run_jobtop("report", file, "--job", 1000, "--json").stdout)["exit_code"] == 3


def test_an_unknown_job_gets_a_list_of_those_on_record(node_file):
    result = run_jobtop("report", node_file, "--job", 9)
    assert result.returncode == 2
    assert all(f"slurm:{number}" in result.stderr for number in (1000, 1020, 1040))
