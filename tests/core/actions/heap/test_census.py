"""The census of a running job, through the gate."""

import json
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from jobtop.actions import audit
from jobtop.actions.gate import Gate
from jobtop.actions.heap import HeapRequest, Holder, ProcessMemory
from jobtop.config import Config
from jobtop.errors import BadInputError, RefusedError
from jobtop.sources.linux.credentials import read_credentials
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.gc_hook import find_hook
from jobtop.units import MIB
from tests.support.collecting import HOOKED, start
from tests.support.hosts import FakeTransport
from tests.support.processes import JOBTOP, run_jobtop, wait_until

JOB = """\
import os, select, sys
def main():
    results = {}
    print(os.getpid(), flush=True)
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        results[f"hunter2-{len(results)}"] = b"hunter2" * 10_000
    print(all(value == b"hunter2" * 10_000 for value in results.values()))
main()
"""


@pytest.fixture
def leak(spawn, tmp_path):
    (tmp_path / "train.py").write_text(JOB)
    return lambda **options: start(spawn, sys.executable, tmp_path / "train.py", env=HOOKED, **options)


def request(*jobs, seconds=1.0):
    return HeapRequest(tuple(Procfs().find(job.pid) for job in jobs), seconds)


def test_why_names_the_variable_and_its_line_but_no_value(leak, tmp_path):
    job = leak()
    result = run_jobtop("why", job.pid, "--yes", "--json", "--seconds", "1.5")
    (memory,) = json.loads(result.stdout)["memory"]
    holder = memory["holders"][0]
    assert (memory["pid"], memory["cause"]) == (job.pid, "held")
    assert (holder["name"], holder["file"], holder["line"]) == ("results", str(tmp_path / "train.py"), 6)
    assert '"action": "census", "event": "done"' in audit.path().read_text()
    assert "hunter2" not in result.stdout + audit.path().read_text()
    assert job.communicate("\n")[0] == "True\n"


@pytest.mark.component
def test_a_fork_that_reads_its_parents_list_is_said_to_copy_it(spawn):
    code = """
import os, time
rows = [bytes(400) for _ in range(250_000)]
if os.fork():
    os.wait()
print(os.getpid(), flush=True)
for start in range(0, len(rows), 200):
    sum(map(len, rows[start : start + 200]))
    time.sleep(0.02)
"""
    job, gate = start(spawn, sys.executable, "-c", code, env=HOOKED), Gate(Config())
    [memory] = gate.apply(gate.plan(HeapRequest((Procfs().find(job.job),), 2.0))).memory
    assert (memory.cause, memory.summary.split()[0]) == ("native", "copy-on-write")


def test_a_rank_with_a_holder_comes_before_one_whose_heap_drifts_faster():
    drifts = ProcessMemory(1, "fragmented", "", growth=9.0)
    leaks = ProcessMemory(2, "held", "", (Holder("rows", 1.0),), growth=1.0)
    assert leaks.order < drifts.order


def test_several_processes_are_counted_and_other_programs_passed_over(leak, spawn):
    jobs, gate = [leak(), leak()], Gate(Config())
    outcome = gate.apply(gate.plan(request(*jobs, spawn.command("sleep", "60"))))
    assert {entry.pid for entry in outcome.memory} == {job.pid for job in jobs}
    assert outcome.skipped == ()


def test_a_job_runs_on_when_jobtop_is_killed_and_can_be_counted_again(leak, spawn):
    job = leak()
    why = spawn.command(JOBTOP, "why", job.pid, "--yes", "--seconds", "2")
    wait_until(lambda: audit.path().exists() and '"started"' in audit.path().read_text())
    size = psutil.Process(job.pid).memory_info().rss
    wait_until(lambda: psutil.Process(job.pid).memory_info().rss > size + MIB)
    why.kill()
    gate = Gate(Config())
    assert gate.apply(gate.plan(request(job))).memory[0].holders[0].name == "results"
    assert job.communicate("\n")[0] == "True\n"


def test_a_census_can_be_stopped_before_it_begins_or_midway(leak):
    job, gate = leak(), Gate(Config())
    plan = gate.plan(request(job, seconds=3600.0))
    gate.apply(plan.stopping())
    assert gate.apply(plan).memory == ()
    with ThreadPoolExecutor() as pool:
        census = pool.submit(gate.apply, plan)
        try:
            wait_until(lambda: find_hook(job.pid, read_credentials(Procfs(), job.pid))[1].runs > 2)
        finally:
            gate.apply(plan.stopping())
        assert census.result().summary() == "the census was told to stop"
    assert job.communicate("\n")[0] == "True\n"


def test_it_is_refused_near_a_cgroups_limit(leak, make_cgroup):
    job = leak(preexec_fn=make_cgroup(100 * MIB).enter)
    with pytest.raises(RefusedError, match=r"left in the cgroup .* a census needs"):
        Gate(Config()).plan(request(job))


def test_memory_is_checked_again_when_the_plan_is_applied(leak):
    job, gate = leak(), Gate(Config())
    plan = gate.plan(request(job))
    limit = psutil.Process(job.pid).memory_info().vms + 80 * MIB
    resource.prlimit(job.pid, resource.RLIMIT_AS, (limit, limit))
    with pytest.raises(RefusedError, match="below the address space limit"):
        gate.apply(plan)


def test_it_is_refused_in_read_only_mode_and_for_a_time_that_makes_no_sense(leak):
    job = leak()
    with pytest.raises(RefusedError, match="read-only"):
        Gate(Config(read_only=True)).plan(request(job))
    with pytest.raises(BadInputError, match="watches for"):
        Gate(Config()).plan(request(job, seconds=float("nan")))


@pytest.mark.component
def test_it_works_on_another_host(leak, tmp_path):
    options = FakeTransport(tmp_path).options("node")
    result = run_jobtop(*options, "why", leak().pid, "--yes", "--json", "--seconds", "1.5")
    assert json.loads(result.stdout)["memory"][0]["holders"][0]["name"] == "results"
