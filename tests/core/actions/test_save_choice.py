"""Which process of a tree gets a checkpoint signal. Each is (pid, parent, command, CPU seconds, traits)."""

import pytest
from msgspec.structs import replace

from jobtop.actions.save.choice import Handlers, ranks_among
from jobtop.analysis.tree import ProcessTree
from jobtop.sample.process import Launch
from jobtop.sample.tick import Sample
from tests.support.samples import HOST, process

SPAWNED = ("python", "-c", "from multiprocessing.spawn import spawn_main")
TREES = {
    "a tool that runs the script": [
        (2, 1, "python /env/bin/accelerate launch train.py", 9, "catches"),
        (3, 2, "python train.py", 1, "catches chosen"),
    ],
    "a user's own launcher": [
        (2, 1, "python go.py", 1, "catches"),
        (3, 2, "python train.py", 9, "catches chosen"),
    ],
    "a helper that catches everything": [
        (2, 1, "python train.py", 9, "chosen"),
        (3, 2, "wandb-core", 1, "catches"),
    ],
    "a busy child": [(2, 1, "python train.py", 1, "catches chosen"), (3, 2, "ffmpeg -i x", 9, "catches")],
    "a script that starts a larger JVM": [
        (2, 1, "python etl.py", 1, "catches chosen"),
        (3, 2, "java org.apache.spark.deploy.SparkSubmit", 90, "catches anyway"),
    ],
    "a script with no handler and a busy child": [
        (2, 1, "python train.py", 1, "chosen"),
        (3, 2, "ffmpeg -i x", 9, "catches anyway"),
    ],
    "a module that starts a server": [
        (2, 1, "python -m pkg.train", 9, "catches chosen"),
        (3, 2, "node server.js", 1, "catches anyway"),
    ],
    "a server beside the script": [
        (2, 1, "bash job.sh", 0, ""),
        (3, 2, "python train.py", 9, "catches chosen"),
        (4, 2, "node server.js", 1, "catches anyway"),
    ],
    "a script that only launches Julia": [
        (2, 1, "python go.py", 1, ""),
        (3, 2, "julia simulate.jl", 9, "catches anyway chosen"),
    ],
    "mp.spawn with no process group": [
        (2, 1, "python train.py", 9, ""),
        (3, 2, SPAWNED, 5, "catches chosen"),
        (4, 2, SPAWNED, 5, "catches chosen"),
        (5, 4, SPAWNED, 20, "catches"),
    ],
    "workers that catch it in order to stop": [
        (2, 1, "python train.py", 9, "chosen"),
        (3, 2, SPAWNED, 5, "catches anyway"),
        (4, 2, SPAWNED, 5, "catches anyway"),
    ],
    "a side program": [
        (2, 1, "bash job.sh", 0, "catches"),
        (3, 2, "python -m pkg.train", 90, "catches chosen"),
        (4, 2, "nvidia-smi -l", 1, "catches"),
    ],
    "mp.spawn": [
        (2, 1, "python train.py", 9, "catches"),
        (3, 2, SPAWNED, 5, "catches group chosen"),
        (4, 2, SPAWNED, 5, "catches group chosen"),
        (5, 4, SPAWNED, 20, "catches"),
    ],
    "a pool": [(2, 1, "python crunch.py", 1, "catches chosen"), (3, 2, SPAWNED, 50, "catches")],
    "a rank that is the parent of another": [
        (2, 1, "python train.py", 5, "catches rank0 chosen"),
        (3, 2, "python train.py", 9, "catches rank1 chosen"),
    ],
    "a rank behind a wrapper": [
        (2, 1, "mpirun wrap.sh", 1, "catches"),
        (3, 2, "bash wrap.sh", 0, "catches rank0"),
        (4, 3, "./solver", 9, "catches rank0 chosen"),
    ],
}


@pytest.mark.parametrize("rows", TREES.values(), ids=TREES)
def test_the_signal_goes_to_what_does_the_work(rows):
    processes, tree = [], ProcessTree()
    for pid, parent, command, cpu, _ in rows:
        words = tuple(command.split()) if isinstance(command, str) else command
        made = process(pid, parent, words[0].removeprefix("./"), cpu_seconds=cpu, rss=cpu << 20)
        processes.append(replace(made, launch=Launch(words, words[0])))
    tree.update(Sample(0, 0, HOST, tuple(processes)))
    traits = {row[0]: row[-1] for row in rows}
    numbers = {pid: number for pid in traits for number in (0, 1) if f"rank{number}" in traits[pid]}

    def has(trait):
        return lambda process: trait in traits[process.pid]

    chosen = ranks_among(tree, traits, numbers, has("group"), Handlers(has("catches"), has("anyway")))

    assert [p.pid for p in chosen] == [pid for pid in traits if "chosen" in traits[pid]]
