"""Real launchers. Each rank writes down its pid and the rank that it was given, and jobtop must agree."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.support.needs import RIGS, needs_installed, needs_program, needs_root
from tests.support.offline import ENVIRONMENT, ISOLATED
from tests.support.processes import JOBTOP

pytestmark = pytest.mark.component

SCRIPT = """
import os, sys, time

if sys.argv[-1] == "lightning":
    from lightning.fabric import Fabric

    fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    rank = fabric.global_rank
else:
    rank = os.environ[sys.argv[-1]]
os.fork()  # a worker
open(f"ranks/{os.getpid()}-{rank}", "w").close()
time.sleep(600)
"""
WATCH = """
{launch} >log 2>&1 &
until [ "$(ls ranks | wc -l)" -ge {count} ]; do kill -0 $! || {{ cat log >&2; exit 1; }}; sleep 0.2; done
{jobtop} snapshot --json --seconds 1 >snapshot
{jobtop} snapshot >text
"""


@pytest.fixture(autouse=True)
def short_thresholds(write_config):
    write_config('[findings]\norphan_after = "0.1s"\nlauncher_after = "0.1s"\n')


def torch_program(name):
    return needs_installed("torch", f"bin/{name}")


def check(folder, *launch, size=2, rig=ISOLATED):
    needs_root()
    (folder / "ranks").mkdir()
    (folder / "train.py").write_text(SCRIPT)
    watch = WATCH.format(launch=shlex.join(map(str, launch)), count=2 * size, jobtop=shlex.quote(JOBTOP))
    subprocess.run(
        [*rig, "sh", "-ec", watch], cwd=folder, env=os.environ | ENVIRONMENT, check=True, timeout=300
    )
    snapshot = json.loads((folder / "snapshot").read_text())
    given = dict(map(int, file.name.split("-")) for file in (folder / "ranks").iterdir())
    assert set(given.values()) == set(range(size))
    assert {p["pid"]: p["rank"] for p in snapshot["processes"] if p["rank"] is not None} == given
    assert [f for f in snapshot["findings"] if f["kind"] in {"orphans", "stuck"}] == []
    assert (folder / "text").read_text().count("rank 1 ") == 2


def test_lightning(tmp_path):
    check(tmp_path, torch_program("python"), "train.py", "lightning")


def test_deepspeed(tmp_path):
    check(tmp_path, torch_program("deepspeed"), "--num_gpus=2", "train.py", "RANK")


def test_accelerate(tmp_path):
    options = "--multi_gpu", "--num_processes=2"
    check(tmp_path, torch_program("accelerate"), "launch", *options, "train.py", "RANK")


def test_open_mpi(tmp_path):
    mpirun = needs_program("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", 2
    check(tmp_path, *mpirun, sys.executable, "train.py", "OMPI_COMM_WORLD_RANK")


def test_mpich(tmp_path):
    check(tmp_path, needs_installed("mpich", "bin/mpiexec"), "-n", 2, sys.executable, "train.py", "PMI_RANK")


def test_srun(tmp_path):
    task = sys.executable, "train.py", "SLURM_PROCID"
    check(tmp_path, needs_program("srun"), "-N2", "-n3", *task, size=3, rig=[RIGS / "with-slurm"])


def test_torchrun_under_srun(tmp_path):
    options = "--nnodes=2 --nproc-per-node=2 --master-addr=127.0.0.1 --node-rank=$SLURM_PROCID"
    task = "sh", "-c", f'"$0" {options} train.py RANK; exit', torch_program("torchrun")
    check(tmp_path, needs_program("srun"), "-N2", "--mem=2G", *task, size=4, rig=[RIGS / "with-slurm"])
