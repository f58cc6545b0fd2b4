"""Real workers whose parent is killed. A jobtop that starts afterwards must find them."""

import json
import os
import shlex
import subprocess

import pytest

from tests.support.needs import needs_installed, needs_root
from tests.support.processes import JOBTOP

pytestmark = pytest.mark.component

ISOLATED = ["unshare", "-npf", "--mount-proc", "--kill-child", "sh", "-c", 'ip link set lo up; "$@"', "init"]
ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo", "DS_ACCELERATOR": "cpu", "PYTHONDONTWRITEBYTECODE": "1"}
WATCH = """
set -m
mount -t tmpfs tmpfs up
{launch} >log 2>&1 &
until [ "$(ls up | wc -l)" -ge {count} ]; do kill -0 $! || {{ cat log >&2; exit 1; }}; sleep 0.2; done
{jobtop} check --kind orphans >&2
victims="$! {also}"; kill -STOP $victims; kill -KILL $victims
for _ in $(seq 10); do
    {jobtop} check --kind orphans --json >found || ! grep -q {expected} found || break
done
ls up >pids
"""
UP = """
import os, time

def up():
    open(f"up/{os.getpid()}", "w").close()  # on a tmpfs, so it counts as no written file
    time.sleep(600)
"""
ENGINE = """
import multiprocessing, sys
from setproctitle import setproctitle

def engine():
    setproctitle("Server::Engine")
    up()

if __name__ == "__main__":
    multiprocessing.get_context(sys.argv[1]).Process(target=engine).start()
    time.sleep(600)
"""
FABRIC = """
from lightning.fabric import Fabric

fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
fabric.launch()
fabric.barrier()
up()
"""


def found(folder, script, *launch, count, suspected=False, also=""):
    """The pids of the orphans, which are proven or else suspected, and of all that said they were up."""
    needs_root()
    (folder / "up").mkdir()
    (folder / "job.py").write_text(UP + script)
    expected = shlex.quote(f'"suspected": *{str(suspected).lower()}')
    command = shlex.join(map(str, launch))
    watch = WATCH.format(
        launch=command, count=count, jobtop=shlex.quote(JOBTOP), also=also, expected=expected
    )
    subprocess.run(
        [*ISOLATED, "setsid", "-w", "bash", "-ec", watch],
        cwd=folder,
        env=os.environ | ENVIRONMENT,
        check=True,
        timeout=300,
    )
    (finding,) = json.loads((folder / "found").read_text())["findings"]
    assert finding["suspected"] == suspected, finding
    return set(finding["pids"]), set(map(int, (folder / "pids").read_text().split()))


@pytest.fixture(autouse=True)
def no_grace(write_config):
    write_config("[findings]\norphan_after = 0")


@pytest.fixture
def python():
    return needs_installed("torch", "bin/python")


def test_deepspeed_ranks(tmp_path, python):
    world = "--world_info=eyJsb2NhbGhvc3QiOiBbMCwgMV19"  # {"localhost": [0, 1]}
    launch = python, "-m", "deepspeed.launcher.launch", world, "--master_addr=127.0.0.1", "job.py"
    orphans, ranks = found(tmp_path, "up()", *launch, count=2)
    assert orphans == ranks


def test_lightnings_second_rank(tmp_path, python):
    orphans, ranks = found(tmp_path, FABRIC, python, "job.py", count=2)
    assert orphans == {max(ranks)}


def test_mpich_ranks(tmp_path, python):
    launch = needs_installed("mpich", "bin/mpiexec"), "-n", 2, python, "job.py"
    orphans, ranks = found(tmp_path, "up()", *launch, count=2, also="$(ps -o pid= --ppid $!)")
    assert orphans == ranks


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_retitled_engine(tmp_path, method):
    python = needs_installed("setproctitle", "bin/python")
    orphans, engines = found(tmp_path, ENGINE, python, "job.py", method, count=1)
    assert orphans >= engines


def test_a_kernel_behind_a_wrapper(tmp_path, python):
    script = """
import subprocess, sys

kernel = sys.executable, "-m", "ipykernel_launcher", "--ip=127.0.0.1", "-f", os.path.abspath("kernel.json")
start = "--IPKernelApp.exec_lines=import os; open(f'up/{os.getpid()}', 'w').close()"
variables = os.environ | {"JPY_PARENT_PID": str(os.getpid()), "IPYTHONDIR": "ipython"}
subprocess.Popen(["sh", "-c", '"$@"; exit', "sh", *kernel, start], env=variables, start_new_session=True)
time.sleep(600)
"""
    orphans, kernels = found(tmp_path, script, python, "job.py", count=1, suspected=True)
    assert orphans > kernels
