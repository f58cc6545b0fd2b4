"""What the rules make of time, and of what they cannot see. The corpus has the real processes."""

import pytest
from msgspec.structs import replace

from jobtop.sample.gpu import GpuProcess, GpuReading, GpuSample
from jobtop.sample.probes import ShmFile, SlurmJob, Traces
from jobtop.sample.waits import RestingThread, Wait
from jobtop.units import GIB, HOUR, MINUTE
from tests.support.samples import START, Machine, findings_of
from tests.support.typed import INIT, ROOT, STEP, started

TRAINER = started(10, 1, "python train.py")
WORKER = started(11, TRAINER, "python train.py", name="pt_data_worker", forked=True, stack=10)
BUSY = replace(TRAINER, start_time=START - HOUR, cpu_seconds=HOUR, read_bytes=0, written_bytes=0)


def gpu(*uses, utilization=0):
    return GpuReading(
        (GpuSample(0, "a", "A100", used=9 * GIB, total=80 * GIB, utilization=utilization, processes=uses),)
    )


def test_workers_get_time_to_notice_that_their_parent_died():
    machine, left = Machine(), replace(WORKER, ppid=1)
    machine.tick(INIT, TRAINER, WORKER)
    machine.tick(INIT, left)
    waiting, overdue = machine.tick(INIT, left, seconds=19), machine.tick(INIT, left)
    assert (waiting.findings, "orphans" in waiting.unchecked, "orphans" in overdue.unchecked) == (
        (),
        True,
        False,
    )
    (finding,) = overdue.findings
    assert (finding.kind, finding.pids, finding.job) == ("orphans", (11,), "orphans:11")
    assert "python 10, ended 20s ago" in finding.evidence[0]


def helper(pid, parent, code, *arguments, **fields):
    made = started(pid, parent, "python", **fields)
    return replace(made, launch=replace(made.launch, command=("python", "-c", code, *arguments)))


@pytest.mark.parametrize("prefix", ["", "import sys; "], ids=["Python 3.10", "Python 3.15"])
def test_a_fork_server_is_an_orphan_with_its_workers(prefix):
    code = f"{prefix}from multiprocessing.forkserver import main; main(3, 5, ['__main__'])"
    server = helper(11, TRAINER, code)
    worker = helper(12, server, code, forked=True, stack=11)
    assert not Machine().tick(INIT, TRAINER, server, worker).findings
    (finding,) = Machine().tick(INIT, replace(server, ppid=1), worker).findings
    assert finding.pids == (11, 12)


SPAWNED = helper(11, TRAINER, "from multiprocessing.spawn import spawn_main; spawn_main()")
SERVER = helper(11, TRAINER, "import sys; from multiprocessing.forkserver import main; main()", "train.py")


@pytest.mark.parametrize(
    ("worker", "watched", "outlived", "name"),
    [
        (WORKER, False, "train.py", "orphans of train.py"),
        (SERVER, False, "train.py", "orphans of train.py"),
        (SPAWNED, True, "train.py", "orphans of train.py"),
        (SPAWNED, False, "its job", "orphans"),
        (replace(WORKER, launch=replace(WORKER.launch, command=())), False, "its job", "orphans"),
    ],
)
def test_orphans_are_named_for_the_dead_script_where_that_is_known(worker, watched, outlived, name):
    machine, left = (
        Machine(),
        (INIT, replace(worker, ppid=1), started(12, worker, "ffmpeg", start_time=START)),
    )
    if watched:
        machine.tick(INIT, TRAINER, worker)
    machine.tick(*left)
    snapshot = machine.tick(*left, seconds=MINUTE)
    assert f"outlived {outlived} and" in snapshot.findings[0].summary
    assert [job.name for job in snapshot.jobs if job.kind == "orphans"] == [name]


def test_a_parent_that_is_out_of_sight_proves_nothing():
    assert not Machine().tick(replace(WORKER, ppid=1)).findings


def test_another_users_orphans_are_found_without_their_stacks():
    hidden = replace(WORKER, stack=0)
    assert not Machine().tick(replace(INIT, stack=0), replace(TRAINER, stack=0), hidden).findings
    assert findings_of(Machine().tick(replace(INIT, stack=0), replace(hidden, ppid=1)), "orphans")


def test_python_as_pid_1_keeps_its_own_workers_and_not_those_that_it_adopted():
    first = started(1, 0, "python main.py")
    own = started(9, first, "python main.py", name="pt_data_worker", forked=True, stack=1)
    (finding,) = Machine().tick(first, own, replace(WORKER, ppid=1)).findings
    assert finding.pids == (11,)


def test_a_shell_below_an_orphan_is_not_one():
    shell = started(12, WORKER, "bash", terminal=1)
    (finding,) = Machine().tick(INIT, replace(WORKER, ppid=1), shell, started(13, shell, "vim")).findings
    assert finding.pids == (11,)


@pytest.mark.parametrize(
    ("slurm_jobs", "others", "found"),
    [
        ({"7": SlurmJob(ended=True)}, (), True),
        (None, (), False),
        ({"7": SlurmJob(ended=False)}, (), False),
        ({"7": SlurmJob(ended=True)}, (STEP,), False),
        ({"7": SlurmJob(ended=True, end_time=TRAINER.start_time - HOUR)}, (), False),
    ],
    ids=["ended", "no answer", "running", "requeued", "started after the end"],
)
def test_a_slurm_tag_makes_an_orphan_only_with_slurms_word(slurm_jobs, others, found):
    left = started(10, 1, "python train.py", tags={"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1"})
    snapshot = Machine().tick(INIT, left, *others, traces=Traces(slurm_jobs=slurm_jobs))
    assert bool(snapshot.findings) == found


def test_a_task_whose_agent_died_is_still_a_task():
    machine, agent = Machine(), started(10, 1, "clearml-agent daemon")
    task = started(11, agent, "python train.py", tags={"CLEARML_TASK_ID": "abc"})
    machine.tick(INIT, agent, task)
    machine.tick(INIT, replace(task, ppid=1))
    assert not machine.tick(INIT, replace(task, ppid=1), seconds=HOUR).findings


def test_a_device_holder_is_an_orphan_only_while_gpu_memory_has_no_owner():
    fork = started(11, 1, "solver", forked=True, session=10)
    traces, other = Traces(gpu_holders=(fork.id,)), started(12, 1, "python b.py")
    owned = gpu(GpuProcess(12, 9 * GIB), utilization=50)
    assert not Machine().tick(INIT, fork, other, gpus=owned, traces=traces).findings
    (finding,) = Machine().tick(INIT, fork, other, gpus=gpu(), traces=traces).findings
    assert finding.pids == (11,)


def test_a_zombie_gets_a_moment():
    machine, zombie = Machine(), replace(WORKER, state="zombie")
    machine.tick(TRAINER, WORKER)
    machine.tick(TRAINER, zombie)
    assert not machine.tick(TRAINER, zombie, seconds=2).findings
    assert machine.tick(TRAINER, zombie).findings[0].summary == "train.py 10 has not reaped 1 zombie"


@pytest.mark.parametrize(
    ("cpu", "written", "utilization", "stuck"),
    [
        (0.002, 100, 0, True),
        (0.05, 0, 0, False),
        (0, 50_000, 0, False),
        (0, 0, 40, False),
        (0, 0, None, False),
    ],
    ids=["heartbeat", "cpu", "io", "gpu", "gpu that does not say"],
)
def test_any_kind_of_progress_keeps_a_job_from_being_stuck(cpu, written, utilization, stuck):
    machine, gpus = Machine(), gpu(GpuProcess(10, 9 * GIB), utilization=utilization)
    for second in range(0, 11 * MINUTE, 10):
        now = replace(BUSY, cpu_seconds=HOUR + cpu * second, written_bytes=written * second)
        snapshot = machine.tick(now, seconds=10, gpus=gpus)
        assert second >= 10 * MINUTE or not snapshot.findings
    assert bool(findings_of(snapshot, "stuck")) == stuck
    assert "stuck" not in snapshot.unchecked


@pytest.mark.parametrize(
    ("threads", "stuck"),
    [
        ([(3 * HOUR, HOUR - 5, 0), (1, 5, 0)], True),
        ([(MINUTE, HOUR, 0), (3 * HOUR, 0, 0)], False),
        ([(3 * HOUR, 1, 0)], False),
        ([(3 * HOUR, HOUR - 5, 0), (1, 5, GIB)], False),
    ],
    ids=["heartbeat", "worked a minute ago", "its workers have ended", "upload"],
)
def test_a_stall_is_dated_by_when_the_threads_last_ran(threads, stuck):
    machine, old = Machine(), replace(BUSY, start_time=START - 4 * HOUR)
    traces = Traces(resting=tuple(RestingThread(old.id, START - ago, *work) for ago, *work in threads))
    machine.tick(old)
    summaries = [finding.summary for finding in machine.tick(old, traces=traces).findings]
    assert ["no progress for 3h" in summary for summary in summaries] == [True] * stuck


def test_a_job_whose_io_cannot_be_read_is_not_called_stuck():
    machine, closed = Machine(), replace(BUSY, read_bytes=None, written_bytes=None)
    machine.tick(closed)
    assert not machine.tick(closed, seconds=HOUR).findings


def test_a_jobtop_inside_a_job_does_not_hide_its_stall():
    machine, tags = Machine(), {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1"}
    trainer = replace(BUSY, ppid=STEP.pid, launch=replace(BUSY.launch, tags=tags))
    remote_jobtop = started(
        20, STEP, "python jobtop watch --serve", tags=tags, read_bytes=0, start_time=START
    )
    for second in range(0, 11 * MINUTE, 10):
        asked = [started(21, remote_jobtop, "squeue", tags=tags)] * (second == 5 * MINUTE)
        serving = replace(remote_jobtop, cpu_seconds=0.02 * second)
        snapshot = machine.tick(STEP, trainer, serving, *asked, seconds=10)
    assert [(finding.job, finding.pids) for finding in findings_of(snapshot, "stuck")] == [
        ("slurm:7", (10, 20))
    ]


def test_a_reader_of_a_slow_disk_is_not_stuck():
    machine = Machine()
    for minute in range(5):
        assert not machine.tick(
            replace(TRAINER, state="disk-wait", read_bytes=minute), seconds=MINUTE
        ).findings


def test_torchrun_may_wait_for_its_peers_but_not_for_ranks_that_it_has_lost():
    machine, launcher = Machine(), started(10, 1, "python torchrun train.py")
    machine.tick(launcher)
    assert not machine.tick(launcher, seconds=HOUR).findings
    machine.tick(launcher, started(11, launcher, "python train.py"))
    machine.tick(launcher)
    assert machine.tick(launcher, seconds=20).findings[0].summary == "torchrun 10 has no living rank"


@pytest.mark.parametrize(("status", "stuck"), [(0, False), (256, True)])
def test_a_launch_that_went_well_may_wait_to_be_reaped_while_another_works(status, stuck):
    machine, done = Machine(), started(11, TRAINER, "mpirun solve", state="zombie", wait_status=status)
    everyone = TRAINER, done, started(12, TRAINER, "solve")
    machine.tick(*everyone)
    assert bool(findings_of(machine.tick(*everyone, seconds=MINUTE), "stuck")) == stuck


def test_a_script_may_pause_between_launches_but_not_for_good():
    machine, script = Machine(), started(10, 1, "bash run.sh")
    machine.tick(script, started(11, script, "mpirun solve"))
    idle = script, started(12, script, "tail -f log")
    machine.tick(*idle)
    assert not machine.tick(*idle, seconds=9 * MINUTE).findings
    assert (
        machine.tick(*idle, seconds=MINUTE).findings[0].summary
        == "run.sh 10 is all that is left of its launch (suspected)"
    )


@pytest.mark.parametrize(
    ("line", "stuck"), [("sleep 1h", False), ("sleep 600", False), ("cat", False), ("sleep infinity", True)]
)
def test_a_script_that_will_go_on_after_its_launch_is_not_stuck(line, stuck):
    machine, script = Machine(), started(10, 1, "bash run.sh")
    machine.tick(script, started(11, script, "mpirun solve"))
    machine.tick(script, started(12, script, line))
    assert bool(machine.tick(script, started(12, script, line), seconds=HOUR).findings) == stuck


@pytest.mark.parametrize("connected", [True, False])
def test_a_launcher_without_a_child_may_have_ranks_on_other_machines(connected):
    machine, launcher = Machine(), started(10, 1, "mpirun solve")
    traces = Traces(unconnected=() if connected else (launcher.id,))
    machine.tick(launcher, traces=traces)
    assert bool(machine.tick(launcher, traces=traces).findings) != connected


def test_a_parent_may_finish_its_own_work_before_it_waits_for_a_launch_that_went_well():
    machine, done = (
        Machine(),
        started(11, BUSY, "mpirun solve", state="zombie", wait_status=0, start_time=START),
    )
    machine.tick(BUSY, done)
    assert not machine.tick(replace(BUSY, cpu_seconds=HOUR + MINUTE), done, seconds=MINUTE).findings


@pytest.mark.parametrize(
    ("parent", "count", "fields", "found"),
    [
        ("java Main", 1, {"name": "spark-class", "forked": True}, False),
        ("java Main", 1, {"name": "spark-class", "forked": True, "wait_status": 9}, True),
        ("java Main", 1, {"name": "git"}, True),
        ("python train.py", 1, {"name": "bash", "forked": True}, False),
        ("python train.py", 1, {"name": "encoder", "forked": True}, True),
        ("python train.py", 3, {"name": "mkdir", "background": True}, False),
        ("sleep infinity", 1, {"name": "bash", "forked": True}, True),
    ],
)
def test_a_zombie_from_before_its_parents_exec_is_harmless(parent, count, fields, found):
    machine, parent = Machine(), started(10, 1, parent)
    fields = {"state": "zombie", "wait_status": 0} | fields
    everyone = parent, *(started(11 + number, parent, "child", **fields) for number in range(count))
    machine.tick(*everyone)
    assert bool(machine.tick(*everyone).findings) == found


@pytest.mark.parametrize(("count", "status", "found"), [(1, 0, False), (1, 256, True), (5, 0, True)])
def test_a_working_parent_is_reported_for_a_pile_or_a_failure_and_never_offered_for_a_kill(
    count, status, found
):
    machine, fields = Machine(), {"state": "zombie", "wait_status": status, "start_time": START}
    everyone = BUSY, *(started(11 + number, BUSY, "ffmpeg", **fields) for number in range(count))
    machine.tick(*everyone)
    assert [finding.action for finding in machine.tick(*everyone).findings] == [None] * found


def test_gpu_memory_that_comes_and_goes_is_a_sign_of_use():
    machine = Machine()
    for size in (9, 8, 9):
        assert not machine.tick(TRAINER, gpus=gpu(GpuProcess(10, size * GIB)), seconds=29 * MINUTE).findings


@pytest.mark.parametrize(
    ("name", "age", "fields", "found"),
    [
        ("psm_1f", MINUTE, {}, True),
        ("psm_1f", MINUTE, {"opened": True}, False),
        ("psm_1f", MINUTE, {"named": True}, False),
        ("psm_1f", 3 * HOUR, {"accessed": START - HOUR}, True),
        ("train.h5", 3 * HOUR, {"accessed": START - HOUR}, False),
        ("train.h5", 3 * HOUR, {}, True),
        ("images/0", MINUTE, {}, False),
        ("images/0", 3 * HOUR, {}, True),
        ("images/0", 50 * HOUR, {"accessed": START - 20 * HOUR}, False),
        ("images/0", 50 * HOUR, {"accessed": START - 30 * HOUR}, True),
        ("joblib_memmapping_folder_10_ab/1.pkl", 3 * HOUR, {}, False),
        ("joblib_memmapping_folder_99_ab/1.pkl", MINUTE, {}, True),
    ],
)
def test_a_data_set_in_shm_is_told_from_dead_shared_memory(name, age, fields, found):
    file = ShmFile(f"/dev/shm/{name}", GIB, 1000, START - age, False, changed=START - age, **fields)
    assert bool(Machine().tick(INIT, TRAINER, traces=Traces(shm_files=(file,))).findings) == found


def test_a_gpu_is_idle_after_half_an_hour_without_one_sign_of_use():
    machine, use = Machine(), GpuProcess(10, 9 * GIB)
    mps = started(3, 1, "nvidia-cuda-mps-server", **ROOT)
    for utilization in (0, 5, 0, 0):
        gpus = gpu(use, GpuProcess(3, 1), utilization=utilization)
        assert not machine.tick(TRAINER, mps, gpus=gpus, seconds=29 * MINUTE).findings
    (finding,) = machine.tick(TRAINER, mps, gpus=gpus, seconds=MINUTE).findings
    assert finding.summary == "train.py has held 9G of GPU0 for 30m without using it"
    assert finding.action is None
    (stopped,) = machine.tick(replace(TRAINER, state="stopped"), mps, gpus=gpus).findings
    assert ["Ctrl-Z" in found.evidence[-1] for found in (finding, stopped)] == [False, True]


@pytest.mark.parametrize(
    ("size", "age", "held", "found"),
    [
        (GIB, HOUR, False, True),
        (GIB, HOUR, None, False),
        (GIB, 0, False, False),
        (1 << 20, HOUR, False, False),
    ],
)
def test_a_shm_file_is_a_leftover_only_if_it_is_large_old_and_known_to_be_unheld(size, age, held, found):
    traces = Traces(shm_files=(ShmFile("/dev/shm/a", size, 1000, START - age, held),))
    assert bool(Machine().tick(INIT, traces=traces).findings) == found


@pytest.mark.parametrize(
    ("waits", "on_gpu", "found"),
    [
        (["timer"], True, True),
        (["timed-lock"], True, True),
        (["connection"], True, True),
        (["timer"], False, False),
        (["listener"], True, False),
        (["input"], True, False),
        (["timer", "listener"], True, False),
    ],
)
def test_a_job_that_only_sleeps_or_waits_for_a_peer_is_suspected_if_it_holds_a_gpu(waits, on_gpu, found):
    machine, gpus = Machine(), gpu(*[GpuProcess(10, 9 * GIB)] * on_gpu)
    threads = tuple(Wait(BUSY.id, on, leading=on == waits[0], early=on != waits[0]) for on in waits)
    fields = {"gpus": gpus, "traces": Traces(waits=threads)}
    machine.tick(BUSY, **fields)
    findings = machine.tick(BUSY, seconds=10 * MINUTE, **fields).findings
    assert [(f.kind, f.suspected, f.action) for f in findings] == [("stuck", True, None)] * found
    assert bool(findings_of(machine.tick(BUSY, seconds=20 * MINUTE, **fields), "idle-gpu")) == on_gpu


SHELL = started(20, 1, "bash", terminal=1)
SCRIPT = started(21, 1, "bash sweep.sh")
LATER = replace(TRAINER, start_time=START - MINUTE)


@pytest.mark.parametrize("complete", [True, False])
@pytest.mark.parametrize(
    ("owner", "others", "found"),
    [
        (1000, [TRAINER], False),
        (1000, [SCRIPT, started(22, SCRIPT, "sleep 60")], False),
        (1000, [replace(LATER, read_bytes=GIB)], False),
        (0, [replace(TRAINER, read_bytes=GIB)], False),
        (1000, [], True),
        (0, [TRAINER], True),
        (1000, [LATER], True),
        (1000, [replace(TRAINER, uid=1001)], True),
        (1000, [SHELL, started(22, 1, "tmux"), started(23, SHELL, "tail -f log")], True),
        (1000, [SCRIPT, started(30, SCRIPT, "python monitor.py")], True),
    ],
    ids=[
        "job",
        "script between runs",
        "later job that reads",
        "staged by root",
        "nobody",
        "root's daemons",
        "later job",
        "other user",
        "idle shell",
        "jobtop and its parent",
    ],
)
def test_a_file_that_was_read_is_in_use_only_while_its_reader_may_live(owner, others, found, complete):
    made = START - 3 * HOUR
    file = ShmFile("/dev/shm/cache.npy", GIB, owner, made, False, accessed=START - HOUR, changed=made)
    snapshot = Machine().tick(INIT, *others, traces=Traces(shm_files=(file,)), complete=complete, own_pid=30)
    assert bool(findings_of(snapshot, "shm-leftovers")) == found
