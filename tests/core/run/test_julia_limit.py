import signal
import subprocess

import pytest

from jobtop.run import environment
from jobtop.units import GIB, MIB
from tests.support.collecting import julia
from tests.support.processes import WORKLOADS, run_jobtop


@pytest.fixture(autouse=True)
def cache(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))


def run(*arguments, **options):
    return run_jobtop("run", *arguments, **options)


def test_a_limit_on_a_parent_cgroup_reaches_the_runtime(make_cgroup):
    cgroup = make_cgroup(parent=make_cgroup(1000 * MIB))
    result = run("--", "printenv", "JULIA_HEAP_SIZE_HINT", preexec_fn=cgroup.enter)
    assert result.stdout == "1000M\n"


@pytest.mark.parametrize(
    ("variables", "command", "hint"),
    [
        ({"JULIA_HEAP_SIZE_HINT": "3G"}, ["julia"], "3G"),
        ({}, ["/opt/julia", "-p", "3", "a.jl"], "2560M"),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}, ["julia", "--procs=1"], "1280M"),
    ],
)
def test_workers_share_the_hint_and_the_users_own_stays(variables, command, hint):
    environment.add_heap_hints(variables, command, 10 * GIB)
    assert variables["JULIA_HEAP_SIZE_HINT"] == hint


def test_a_users_own_jvm_heap_stays():
    variables = {"JAVA_TOOL_OPTIONS": "-Xmx9g"}
    environment.add_heap_hints(variables, ["java"], 100 * MIB)
    assert variables["JAVA_TOOL_OPTIONS"] == "-Xmx9g"


@pytest.mark.component
def test_a_julia_job_that_the_kernel_kills_finishes_with_auto_gc(make_cgroup):
    job, steps = [julia(), WORKLOADS / "churn.jl", "45"], 45
    limited = make_cgroup(parent=make_cgroup(1150 * MIB))
    assert subprocess.call([*job, "hurry"], preexec_fn=limited.enter) == -signal.SIGKILL
    for hint in ({}, {"JULIA_HEAP_SIZE_HINT": "100G"}):  # with jobtop's hint, then by collections alone
        result = run("--auto-gc", "--", *job, preexec_fn=limited.enter, env=hint)
        assert result.returncode == 0, result.stderr
        assert float(result.stdout) == (1 << 22) * steps * (steps + 1) / 2
