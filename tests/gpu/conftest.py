"""Chooses the GPU for `pytest -m gpu`. These tests skip without one, even where other skips fail."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.nvidia_smi import processes_on, query
from tests.support.processes import JOBTOP, WORKLOADS, wait_until

PYTHON = os.environ.get("JOBTOP_TEST_TORCH", sys.executable)
LEAST_FREE = 3072  # MiB


@pytest.fixture(scope="session")
def gpu():
    """The UUID of the GPU with the most free memory, among those that this user was given."""
    if not shutil.which("nvidia-smi"):
        pytest.skip("needs an NVIDIA GPU: nvidia-smi is not installed")
    code = (
        "import torch\nfor n in range(torch.cuda.device_count() * torch.cuda.is_available()):"
        " print(torch.cuda.get_device_properties(n).uuid)"
    )
    found = subprocess.run([PYTHON, "-c", code], capture_output=True, text=True, check=False)
    if not found.stdout:
        pytest.skip(
            f"needs PyTorch 2.5 or newer and a GPU that it can use, in {PYTHON} or $JOBTOP_TEST_TORCH"
        )
    free = {
        uuid: int(total) - int(used)
        for uuid, total, used, mig in query("gpu", "uuid,memory.total,memory.used,mig.mode.current")
        if uuid.removeprefix("GPU-") in found.stdout.split() and total.isdecimal() and mig != "Enabled"
    }
    if max(free.values(), default=0) < LEAST_FREE:
        pytest.skip("needs a GPU with 3G of its own memory free, and without MIG")
    return max(free, key=free.get)


@pytest.fixture
def whole_gpu(gpu):
    """For a test that fills the GPU, which could end somebody else's job."""
    try:
        wait_until(
            lambda: not processes_on(gpu), seconds=10, every=0.5
        )  # the last test's may still be listed
    except AssertionError:
        pytest.skip("needs a GPU that nobody else uses")


@pytest.fixture
def start(gpu, spawn):
    """Starts a mode of cuda_job.py under `jobtop run` or another prefix, and waits until it is ready."""

    def start(mode, prefix=(JOBTOP, "run", "--"), **options):
        command = *prefix, PYTHON, WORKLOADS / "cuda_job.py", mode
        process = spawn.command(*command, env={"CUDA_VISIBLE_DEVICES": gpu}, **options)
        process.job, process.allocated, process.reserved = map(int, process.stdout.readline().split())
        return process

    return start


@pytest.fixture
def watch(spawn):
    """Starts `jobtop watch`. Its `until` gives the first true result of a function of a snapshot."""

    def watch(*options, prefix=()):
        process = spawn.command(*prefix, JOBTOP, "watch", "--json", *options)
        process.until = lambda check: wait_until(lambda: check(json.loads(process.stdout.readline())), 90, 0)
        return process

    return watch
