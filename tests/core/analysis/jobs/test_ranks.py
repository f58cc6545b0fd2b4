import pytest
from msgspec.structs import replace

from jobtop.analysis.jobs.ranks import listed_ranks
from jobtop.postmortem.tracker import JobTracker
from jobtop.postmortem.wording import named
from jobtop.sample.process import Launch
from jobtop.sample.tick import OomKill, Sample
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.launch import read_launch
from tests.support.samples import HOST, Machine, findings_of, process


def tags(text):
    return dict(word.split("=") for word in text.split())


def torchrun(rank):
    return (
        f"TORCHELASTIC_RESTART_COUNT=0 RANK={rank} WORLD_SIZE=8 LOCAL_RANK={rank % 2} LOCAL_WORLD_SIZE=2 "
        "MASTER_PORT=29500 "
    )


def srun(rank, size=4):
    return f"SLURM_STEP_ID=0 SLURM_PROCID={rank} SLURM_LOCALID=0 SLURM_STEP_NUM_TASKS={size} "


def lightning(local, node=0, size=3):
    return f"LOCAL_RANK={local} NODE_RANK={node} WORLD_SIZE={size} MASTER_PORT=4100 "


def run(pid, ppid, variables="", command="python train.py", **fields):
    name = command.split()[0]
    launch = Launch(tuple(command.split()), f"/usr/bin/{name}", tags(variables))
    return replace(process(pid, ppid, name, **fields), launch=launch)


def ranks(snapshot):
    return {p.pid: p.rank for p in snapshot.processes if p.rank is not None}


EXPORTED = "RANK=0 WORLD_SIZE=4 MASTER_PORT=1 "
CASES = {
    "torchrun under srun, below a wrapper with a helper": (
        [
            run(10, 1, srun(2), "bash job.sh"),
            run(11, 10, srun(2), "nvidia-smi -l"),
            run(12, 10, srun(2), "python torchrun train.py"),
            run(13, 12, srun(2) + torchrun(4)),
            run(14, 12, srun(2) + torchrun(5)),
        ],
        {13: 4, 14: 5},
    ),
    "a launcher that has no known name": (
        [run(10, 1, srun(1), "python start.py"), run(11, 10, srun(1) + torchrun(2))],
        {11: 2},
    ),
    "mpirun started by a rank of torchrun": (
        [
            run(10, 1, torchrun(3)),
            run(11, 10, torchrun(3), "mpirun solve"),
            run(12, 11, torchrun(3) + "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2", "solve"),
        ],
        {10: 3, 12: 0},
    ),
    "workers, forked, spawned or retitled": (
        [run(10, 1, torchrun(3)), run(11, 10, torchrun(3)), run(12, 10, forked=True)],
        {10: 3, 11: 3, 12: 3},
    ),
    "a task that copies its rank for its children": (
        [run(10, 1, srun(2)), run(11, 10, srun(2) + "RANK=2 WORLD_SIZE=4 MASTER_PORT=1", "wandb-core")],
        {10: 2, 11: 2},
    ),
    "Lightning, with a spawned worker of rank 0": (
        [
            run(10, 1),
            run(11, 10, lightning(1)),
            run(12, 10, lightning(2)),
            run(13, 10, lightning(0), "python -c spawn"),
            run(14, 11, lightning(1), forked=True),
        ],
        {10: 0, 11: 1, 12: 2, 13: 0, 14: 1},
    ),
    "Lightning on a second machine, under Kubeflow": (
        [
            run(10, 1, "RANK=1 WORLD_SIZE=2 MASTER_PORT=4100"),
            run(11, 10, "RANK=1 " + lightning(1, node=1, size=6)),
            run(12, 10, "RANK=1 " + lightning(2, node=1, size=6)),
            run(13, 12, "RANK=1 " + lightning(2, node=1, size=6), forked=True),
        ],
        {10: 3, 11: 4, 12: 5, 13: 5},
    ),
    "Lightning on a second machine, with too few ranks to count": (
        [run(10, 1), run(11, 10, lightning(1, node=1, size=9))],
        {},
    ),
    "copies started by hand": ([run(10, 1, "RANK=0"), run(11, 1, "RANK=1")], {10: 0, 11: 1}),
    "one started by hand for this machine": ([run(10, 1, "RANK=1 WORLD_SIZE=2 MASTER_PORT=1")], {10: 1}),
    "a variable with nothing behind it": ([run(10, 1, "RANK=3"), run(11, 1, "RANK=3")], {}),
    "what a shell hands on": ([run(10, 1, torchrun(3), "bash -i"), run(11, 10, torchrun(3))], {}),
    "a new launch from such a shell": (
        [run(10, 1, torchrun(3), "bash -i"), run(11, 10, torchrun(0))],
        {11: 0},
    ),
    "what a shell on a pipe hands on": ([run(10, 1, torchrun(3), "sh"), run(11, 10, torchrun(3))], {}),
    "a script that exports them for its one rank": (
        [
            run(10, 1, EXPORTED, "bash job.sh"),
            run(11, 10, EXPORTED, "tee log"),
            run(12, 10, EXPORTED),
            run(13, 10, EXPORTED, "python jobtop"),
        ],
        {12: 0},
    ),
    "a batch script that exports them before srun": (
        [run(10, 1, EXPORTED + srun(1)), run(11, 1, EXPORTED + srun(2)), run(12, 11, EXPORTED + srun(2))],
        {10: 1, 11: 2, 12: 2},
    ),
    "the same, with a wrapper script": (
        [run(10, 1, EXPORTED + srun(1), "bash job.sh"), run(11, 10, EXPORTED + srun(1))],
        {10: 1, 11: 1},
    ),
    "a step of one task": ([run(10, 1, srun(0, size=1) + "PMI_RANK=0 PMI_SIZE=1")], {}),
    "a batch script": ([run(10, 1, "SLURM_PROCID=0 SLURM_LOCALID=0")], {}),
    "values that are no numbers": ([run(10, 1, "RANK=-1"), run(11, 1, "RANK=² PMI_RANK=x")], {}),
}


@pytest.mark.parametrize(("processes", "expected"), CASES.values(), ids=CASES)
def test_ranks_are_the_same_whether_or_not_jobtop_saw_the_start(processes, expected):
    assert ranks(Machine().tick(*processes)) == expected
    machine = Machine()
    for count in range(len(processes)):
        snapshot = machine.tick(*processes[: count + 1])
    assert ranks(snapshot) == expected


def test_a_rank_outlasts_its_peer_and_a_reused_pid_does_not_inherit_it():
    machine, first = Machine(), run(10, 1, "RANK=0")
    machine.tick(first, run(11, 1, "RANK=1"))
    assert ranks(machine.tick(first)) == {10: 0}
    assert ranks(machine.tick(run(10, 1, "RANK=0", start_time=first.start_time + 5))) == {}


def test_an_oom_kill_names_the_rank_that_is_gone():
    machine = Machine()
    machine.tick(run(10, 1, torchrun(3)), complete=True)
    machine.tick(oom_kills=(OomKill(machine.clock, 10, "python"),), complete=True)
    [finding] = findings_of(machine.tick(complete=True), "oom-killed")
    assert "OOM-killed python 10 (rank 3) in job train.py" in finding.summary


def test_a_zombie_keeps_its_rank():
    machine, launcher, rank = Machine(), run(9, 1, "", "python start.py"), run(10, 9, torchrun(3))
    machine.tick(launcher, rank)
    for _ in range(3):
        snapshot = machine.tick(launcher, replace(rank, state="zombie", wait_status=9), seconds=600)
    [finding] = findings_of(snapshot, "zombies")
    assert finding.evidence[0].startswith("python 10 (rank 3) ")
    assert finding.evidence[-1] == "This concerns rank 3."


def test_a_report_names_a_rank_that_only_its_children_show():
    machine, first, second = Machine(), run(10, 1), run(11, 10, lightning(1))
    tracker = JobTracker(Sample(0, 0, HOST, changed=(first,)), machine.tick(first))
    tracker.add(Sample(1, 1, HOST, changed=(second,)), machine.tick(first, second))
    names = [named(series.process) for series in tracker.processes.values()]
    assert names == ["python 10 (rank 0)", "python 11 (rank 1)"]


def test_runs_of_ranks_are_shortened():
    assert listed_ranks([7, 0, 1, 2, 2, 3, 6]) == "ranks 0-3, 6, 7"


def test_a_process_that_overwrites_its_environment_keeps_its_tags(spawn):
    code = '$| = 1; print "\\n"; <STDIN>; $0 = "engine"; print "\\n"; <STDIN>'
    child, procfs = spawn.command("perl", "-e", code, env={"RANK": "3"}), Procfs()
    child.stdout.readline()
    sample = procfs.stat(child.pid)
    known = replace(sample, launch=read_launch(procfs, sample))
    print(file=child.stdin, flush=True)
    child.stdout.readline()
    assert "RANK" not in read_launch(procfs, sample).tags
    assert read_launch(procfs, known).tags["RANK"] == "3"
