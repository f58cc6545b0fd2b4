import signal
import subprocess

import pytest

from jobtop.run import environment
from jobtop.run.memory_limit import MemoryLimit
from jobtop.units import MIB
from tests.support.collecting import julia
from tests.support.needs import INSTALLED, needs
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
        ({}, ["/opt/julia", "-p", "3", "a.jl"], "30M"),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}, ["julia", "--procs=1"], "15M"),
    ],
)
def test_workers_share_the_hint_and_the_users_own_stays(variables, command, hint):
    environment.limited(command, variables, MemoryLimit(120 * MIB))
    assert variables["JULIA_HEAP_SIZE_HINT"] == hint


@pytest.mark.component
def test_a_julia_job_that_the_kernel_kills_finishes_with_auto_gc(make_cgroup):
    job, steps = [julia(), WORKLOADS / "churn.jl", "45"], 45
    limited = make_cgroup(parent=make_cgroup(1150 * MIB))
    assert subprocess.call([*job, "hurry"], preexec_fn=limited.enter) == -signal.SIGKILL
    for hint in ({}, {"JULIA_HEAP_SIZE_HINT": "100G"}):  # with jobtop's hint, then by collections alone
        result = run("--auto-gc", "--", *job, preexec_fn=limited.enter, env=hint)
        assert result.returncode == 0, result.stderr
        assert float(result.stdout) == (1 << 22) * steps * (steps + 1) / 2


@pytest.fixture(params=["julia", "julia-1.10"])
def any_julia(request):
    path = INSTALLED / request.param / "bin/julia"
    needs(path.exists(), f"{request.param}, from .ci/install-julia")
    return path


@pytest.mark.component
def test_julia_gets_the_limit_and_keeps_one_that_the_job_sets(any_julia):
    code = """
    limit() = println(ccall(:jl_gc_get_max_memory, Int, ()) >> 20)
    limit(); ccall(:jl_gc_set_max_memory, Cvoid, (Int,), 3000 << 20); GC.gc(); GC.gc(); limit()
    """
    assert run("--limit", "1G", "--", any_julia, "-e", code).stdout.split() == ["774", "3000"]


@pytest.mark.component
def test_live_data_near_the_limit_does_not_make_every_collection_a_full_one():
    result = run("--limit", "500M", "--", julia(), WORKLOADS / "steady.jl", "220", "600")
    assert int(result.stdout.split()[1]) < 10  # it takes about 50 under a fixed hint of that size
