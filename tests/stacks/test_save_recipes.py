"""The manual's checkpoint recipes: each leaks under a real limit, is saved, ends and resumes."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.support.needs import needs_installed
from tests.support.offline import ENVIRONMENT, ISOLATED
from tests.support.processes import JOBTOP, run_jobtop

pytestmark = pytest.mark.component
EXAMPLES = Path(__file__).parents[2] / "docs/examples"
TORCHRUN = ("torchrun", "--nproc-per-node", "2", "--master-addr", "127.0.0.1")


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("script", "launcher", "signal", "ranks", "megabytes"),
    [
        ("save_pytorch.py", TORCHRUN, "USR1", 2, 1000),
        ("save_lightning.py", ("python",), "TERM", 1, 700),
        ("save_trainer.py", ("python",), "TERM", 1, 560),
    ],
)
def test_a_leaking_job_is_saved_and_resumes(
    tmp_path, make_cgroup, spawn, script, launcher, signal, ranks, megabytes
):
    command = [needs_installed("torch", f"bin/{launcher[0]}"), *launcher[1:], EXAMPLES / script]
    cgroup = make_cgroup(megabytes << 20)
    options = {"cwd": tmp_path, "env": ENVIRONMENT, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    saving = [JOBTOP, "run", "--save-signal", signal, "--record", "job.jobtop", "--"]

    log = spawn.command(*ISOLATED, *saving, *command, 9999, preexec_fn=cgroup.enter, **options).stdout.read()

    assert "starting at step 0" in log
    assert len(re.findall(rf"checkpoint signal: SIG{signal} was sent to {ranks} process", log)) == 1, log
    report = run_jobtop("report", tmp_path / "job.jobtop").stdout
    assert f"SIG{signal} was sent" in report
    assert ("OOM" in report.partition("\n\n")[0]) == (signal == "USR1"), report  # the others stop once saved

    resumed = spawn.command(*ISOLATED, *command, 9999, **options)
    first = next(match for line in resumed.stdout if (match := re.search(r"starting at step (\d+)", line)))
    assert int(first[1]) > 10
