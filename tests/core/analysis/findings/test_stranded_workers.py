"""Siblings are suspected if each has lost a like tie, or if they can only wait for one another."""

import subprocess

import pytest
from msgspec.structs import replace

from jobtop.sample.probes import Traces
from jobtop.sample.waits import LostTies, OrphanEvidence
from tests.support.needs import needs_program
from tests.support.processes import WORKLOADS
from tests.support.samples import START, Machine
from tests.support.scenarios import THRESHOLDS, Case, Scenarios, killed_as_orphans
from tests.support.typed import INIT, started

WORKERS = [started(pid, 1, "./solver", session=9, group=10) for pid in (11, 12)]
FORKS = [replace(worker, forked=True, stack=10) for worker in WORKERS]
APART = [replace(worker, session=worker.pid, group=worker.pid) for worker in WORKERS]
CLOSED = {"connection": True, "port": 4000}
BLOCKED = {"threads": frozenset({"lock"}), "last_ran": START - 3600, "wakers": frozenset({11, 12})}


def suspected(processes, ties=(), **facts):
    """The pids of each finding. By default, a process wakes often and once wrote a small file."""
    awake = {"threads": frozenset({"other"}), "last_ran": START, "slept": 600.0, "writes_files": True}
    traces = Traces(
        lost_ties=tuple(LostTies(p.id, **each) for p, each in zip(processes, ties, strict=False)),
        orphan_evidence=tuple(OrphanEvidence(process.id, **awake | facts) for process in processes),
    )
    findings = [f for f in Machine().tick(INIT, *processes, traces=traces).findings if f.kind == "orphans"]
    assert all(finding.suspected for finding in findings)
    return [set(finding.pids) for finding in findings]


@pytest.mark.parametrize(
    ("processes", "ties", "facts", "found"),
    [
        (WORKERS, [CLOSED] * 2, {}, True),
        (WORKERS, [CLOSED] * 2, {"last_output": START - 3600}, True),
        (WORKERS, [CLOSED] * 2, {"last_output": START - 5}, False),
        (WORKERS, [CLOSED] * 2, {"stored": 1 << 30}, False),
        (WORKERS, [CLOSED] * 2, {"connected": True}, False),
        (WORKERS, [CLOSED] * 2, {"listens": True}, False),
        (WORKERS, [CLOSED, CLOSED | {"port": 4001}], {}, False),
        (WORKERS, [CLOSED | {"port": None}] * 2, {}, False),
        (WORKERS, [CLOSED | {"nohup": True}] * 2, {}, False),
        (APART, [CLOSED | {"accepted": True}] * 2, {"listens": True}, True),
        (APART[:1], [CLOSED | {"accepted": True}], {"listens": True}, False),
        (FORKS, [{"input": 1}, {"input": 2}], {}, True),
        (FORKS, [{"input": 1}, {"input": 1}], {}, False),
        (FORKS, [{"input": 1}, {"input": 2}], {"writing": True}, False),
        (FORKS, [], BLOCKED, True),
        (FORKS, [], BLOCKED | {"wakers": frozenset({11, 12, 13})}, False),
        (FORKS, [], BLOCKED | {"wakers": frozenset()}, False),
        (FORKS, [], BLOCKED | {"last_ran": START}, False),
    ],
)
def test_siblings_are_suspected_together_unless_they_may_be_at_work(processes, ties, facts, found):
    assert suspected(processes, ties, **facts) == [{11, 12}] * found


POOL = 'exec perl "$WORKLOADS/pool.pl"'
CASES = (
    Case("barrier", "exec ../barrier", "orphans"),
    Case("task pipe", f"{POOL} queue", "orphans"),
    Case("inputs of their own", f"{POOL} own-input", "orphans"),
    Case("master's port", f"{POOL} tcp", "orphans"),
    Case("barrier with a late party", "exec ../barrier late"),
    Case("task pipe with a feeder", f"{POOL} fed-queue"),
    Case("inherited input", f"{POOL} same-input"),
    Case("server that drops idle clients", f"{POOL} tcp-server"),
)


@pytest.mark.isolated
@pytest.mark.component
def test_real_pools_whose_master_died_are_suspected_and_not_killed(spawn, tmp_path, write_config):
    for program in ("gcc", "perl"):
        needs_program(program)
    write_config(THRESHOLDS)
    subprocess.run(["gcc", "-pthread", "-o", tmp_path / "barrier", WORKLOADS / "barrier.c"], check=True)
    Scenarios(spawn, tmp_path, CASES).check(age=3)

    assert killed_as_orphans(CASES) == {}
