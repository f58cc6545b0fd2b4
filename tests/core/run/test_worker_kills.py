"""An OOM kill that the job outlives."""

import subprocess

import pytest

from jobtop.units import MIB
from tests.support.processes import JOBTOP


@pytest.mark.component
def test_an_oom_kill_of_a_worker_is_said_once_while_the_job_still_runs(spawn, make_cgroup):
    script = "{ sleep 2; exec tail /dev/zero; } & read _"
    options = {"stderr": subprocess.PIPE, "preexec_fn": make_cgroup(100 * MIB).enter}
    job = spawn.command(JOBTOP, "run", "--", "sh", "-c", script, **options)
    line = next(line for line in job.stderr if "OOM-killed" in line)
    assert line.startswith("jobtop: warning: the kernel OOM-killed")
    assert job.poll() is None
    assert "still running" not in job.communicate("\n")[1]
