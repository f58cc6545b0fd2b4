"""`kill --orphans` takes what is proven useless, and leaves what works after its parent has gone."""

import json
import os
import sys

import psutil
import pytest
from msgspec.structs import replace

from jobtop.sample.probes import Traces
from jobtop.sample.waits import OrphanEvidence
from tests.support.needs import needs
from tests.support.processes import WORKLOADS, is_alive, run_jobtop
from tests.support.samples import START, Machine
from tests.support.scenarios import private_shm
from tests.support.typed import INIT, started

CASES = {
    "os computes": None,
    "os writes_now_and_then": None,
    "os ticks": None,
    "os accepts": None,
    "os polls": None,
    "os reads_its_input": None,
    "os reads_a_fifo": None,
    "os live_pipe": None,
    "fork writes_now_and_then": None,
    "fork accepts": None,
    "spawn accepts": None,
    "forkserver ticks": None,
    "fork starts_soon": None,
    "fork fed_queue": None,
    "os owns_a_pool": None,
    "fork owns_a_pool": None,
    "fork queues_accepts": None,
    "fork sharing:fed_poller": None,
    "fork sharing:slow_producer": None,
    "fork sharing:slow_pipe": None,
    "fork sharing:paced": None,
    "spawn sharing:lone_poller": "suspected",
    "fork sharing:pollers": "suspected",
    "fork sharing:producers": "suspected",
    "spawn sharing:producers": "suspected",
    "spawn sharing:handed_socket": "suspected",
    "spawn sharing:same_port": "suspected",
    "fork queues_computes": "suspected",
    "fork queues_waits_for_a_signal": "suspected",
    "fork waits_for_a_signal": "suspected",
    "os waits_for_itself": "suspected",
    "os sleeps": "suspected",
    "fork pool_writes": "suspected",
    "os dead_pipe": "proven",
    "os dead_socket": "proven",
    "fork queue": "proven",
    "fork executor": "proven",
    "fork pool_in_task": "proven",
    "fork executor_of_a_server": "proven",
    "fork executor_sleeps": "proven",
    "fork waits_for_itself": "proven",
    "forkserver pool_in_task": "proven",
    "spawn manager": "proven",
}


def reads_system_calls(spawn):
    return spawn.command("cat", f"/proc/{os.getpid()}/syscall").wait() == 0


@pytest.mark.isolated
@pytest.mark.component
def test_only_the_proven_are_killed_and_those_that_work_have_no_finding(spawn, tmp_path, write_config):
    needs(os.path.exists("/proc/self/sched"), "a kernel with /proc/PID/sched")
    private_shm()
    needs(reads_system_calls(spawn), "the right to trace other processes")
    write_config("[findings]\norphan_after = 0")
    program = sys.executable, WORKLOADS / "outlivers.py"
    parents = {spawn.command(*program, *case.split(), cwd=tmp_path): case for case in CASES}
    assert not any(parent.wait(100) for parent in parents)
    sessions = {parent.pid: case for parent, case in parents.items()}
    cases = {pid: sessions[os.getsid(pid)] for pid in psutil.pids() if os.getsid(pid) in sessions}
    assert set(cases.values()) == CASES.keys()

    snapshot = json.loads(run_jobtop("check", "--kind", "orphans", "--json").stdout)
    result = run_jobtop("kill", "--orphans", "--yes")

    found = {
        cases[pid]: "suspected" if finding["suspected"] else "proven"
        for finding in snapshot["findings"]
        for pid in finding["pids"]
    }
    assert {case: found.get(case) for case in CASES} == CASES
    named = {cases[pid] for job in snapshot["jobs"] if job["kind"] == "orphans" for pid in job["pids"]}
    assert named == found.keys()
    for pid, case in cases.items():
        assert is_alive(pid) == (CASES[case] != "proven"), case
        assert (f"jobtop kill {pid}@" in result.stdout) == (CASES[case] == "suspected"), case


def verdict(*processes, each=None, machine=None, **facts):
    """The verdict if these facts hold for every process, and those of `each` for the pids that it names."""
    facts = {"threads": frozenset({"other"}), "last_ran": START - 3600, "slept": 0.0} | facts
    facts.setdefault("wakes", START + 3600)
    evidence = (OrphanEvidence(p.id, **facts | (each or {}).get(p.pid, {})) for p in processes)
    snapshot = (machine or Machine()).tick(INIT, *processes, traces=Traces(orphan_evidence=tuple(evidence)))
    findings = [finding for finding in snapshot.findings if finding.kind == "orphans"]
    return next(("suspected" if finding.suspected else "proven" for finding in findings), None)


FORKS = [started(pid, 1, "python a.py", forked=True, stack=10, session=10, group=10) for pid in (11, 12)]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, "proven"),
        ({"wakes": START + 60}, None),
        ({"last_ran": START - 5}, None),
        ({"slept": 600.0}, "suspected"),
        ({"slept": 600.0, "wrote": True}, None),
        ({"wakes": None}, "suspected"),
        ({"last_ran": None}, "suspected"),
        ({"connected": True}, "suspected"),
        ({"awaits_signal": True}, "suspected"),
        (
            {"threads": frozenset({"reading"}), "peers": frozenset({11, 12}), "awaits_signal": True},
            "suspected",
        ),
        ({"threads": frozenset()}, "suspected"),
        ({"threads": frozenset({"reading"}), "peers": frozenset({11, 12}), "writes_files": True}, "proven"),
        ({"threads": frozenset({"reading"}), "peers": frozenset({11, 12, 99})}, None),
        ({"threads": frozenset({"lock"}), "writes_files": True}, None),
        ({"threads": frozenset({"stopped"}), "writes_files": True}, "suspected"),
    ],
)
def test_a_multiprocessing_child_is_proven_only_if_nothing_suggests_work(facts, expected):
    assert verdict(*FORKS, multiprocessing=True, **facts) == expected


QUEUES = {"multiprocessing": True, "pipes": 5, "semaphores": 5}
POOL = "read", "broken", "both", "write", "read"
ELDER_ENDED = "both", "read", "broken", "broken", "read"  # one queue, and the pipes to a finished sibling
COMPUTES = {"threads": frozenset({"running"}), "last_ran": START, "wakes": None}
WAITS = {"threads": frozenset({"reading"}), "peers": frozenset({11, 12}), "wakes": None}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (COMPUTES, COMPUTES, "suspected"),
        (COMPUTES, WAITS, "proven"),
        (COMPUTES, WAITS | {"last_ran": START}, "suspected"),
        (COMPUTES, WAITS | {"peers": frozenset({11, 12, 99})}, "suspected"),
        (COMPUTES | {"connected": True}, WAITS, "suspected"),
        (COMPUTES | {"pipe_ends": POOL}, COMPUTES | {"pipe_ends": POOL}, "proven"),
        (COMPUTES | {"pipe_ends": ELDER_ENDED}, COMPUTES | {"pipe_ends": ELDER_ENDED}, "suspected"),
        ({"listens": True, "wakes": None}, WAITS, None),
        ({"listens": True}, WAITS | {"listens": True}, "proven"),
        ({"wakes": START + 30}, {"wakes": START + 30}, "suspected"),
    ],
)
def test_inherited_queues_make_no_orphan_of_a_process_that_works(first, second, expected):
    assert verdict(*FORKS, each={11: first, 12: second}, **QUEUES) == expected


@pytest.mark.parametrize(("wrote", "expected"), [(True, None), (False, "suspected")])
def test_a_sleeper_is_not_proven_while_a_sibling_stores_what_it_may_send(wrote, expected):
    each = {11: {"wrote": wrote}, 12: WAITS | {"writes_files": True}}
    assert verdict(*FORKS, each=each, multiprocessing=True, semaphores=3) == expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, "suspected"),
        ({"writes_files": True, "last_output": START - 3600}, "suspected"),
        ({"writes_files": True, "last_output": START}, None),
        ({"writes_files": True}, None),
        ({"connected": True}, None),
        ({"wakers": frozenset({11, 12, 99})}, None),
    ],
)
def test_workers_that_poll_a_queue_which_nobody_feeds_are_suspected(facts, expected):
    polls = {"last_ran": START, "slept": 600.0, "wakes": None, "wrote": True, "wakers": frozenset({11, 12})}
    assert verdict(*FORKS, multiprocessing=True, semaphores=3, **polls | facts) == expected


@pytest.mark.parametrize(("status", "expected"), [(0, "suspected"), (9, "proven"), (None, "proven")])
def test_a_sleeper_whose_parent_was_seen_to_succeed_is_only_suspected(status, expected):
    machine, parent = Machine(), started(10, 1, "python a.py")
    machine.tick(INIT, parent, *(replace(fork, ppid=10) for fork in FORKS))
    machine.tick(INIT, replace(parent, state="zombie", wait_status=status), *FORKS)
    machine.tick(INIT, *FORKS, seconds=30)
    assert verdict(*FORKS, machine=machine, multiprocessing=True) == expected


@pytest.mark.parametrize(("session", "expected"), [(11, "suspected"), (10, "proven")])
def test_a_sleeper_that_made_a_session_of_its_own_is_only_suspected(session, expected):
    child = started(11, 1, "python", session=session)
    command = "python", "-c", "from multiprocessing.spawn import spawn_main; spawn_main()"
    assert verdict(replace(child, launch=replace(child.launch, command=command))) == expected


def test_nothing_is_said_before_the_evidence_has_been_read():
    snapshot = Machine().tick(INIT, *FORKS, traces=Traces(orphan_evidence=()))
    assert (snapshot.findings, "orphans" in snapshot.unchecked) == ((), True)


def rank(pid, number, line):
    tags = {"TORCHELASTIC_RESTART_COUNT": "0", "LOCAL_RANK": str(number), "LOCAL_WORLD_SIZE": "2"}
    return started(pid, 1, line, tags=tags)


def test_what_a_rank_has_detached_is_no_rank():
    ranks = rank(11, 0, "python -u train.py"), rank(12, 1, "python -u train.py")
    assert verdict(*ranks) == "proven"
    assert verdict(*ranks, writes_files=True, listens=True, tcp_peers=frozenset({11, 12})) == "proven"
    for sign in ("writes_files", "writing", "listens", "connected"):
        assert verdict(*ranks, **{sign: True}) == "suspected"
    assert verdict(ranks[0], threads=frozenset({"running"})) == "proven"
    assert verdict(rank(11, 0, "python -u upload.py"), writes_files=True) == "suspected"
    assert verdict(rank(11, 0, "python upload.py"), writes_files=True) is None


def test_ranks_whose_launcher_was_seen_to_die_are_proven_whatever_they_do():
    machine, ranks = Machine(), (rank(11, 0, "python -u train.py"), rank(12, 1, "python -u train.py"))
    machine.tick(INIT, started(10, 1, "python torchrun train.py"), *(replace(r, ppid=10) for r in ranks))
    machine.tick(INIT, *ranks)
    machine.tick(INIT, *ranks, seconds=30)
    assert verdict(*ranks, machine=machine, writes_files=True) == "proven"


def test_what_an_ended_task_has_left_at_work_is_no_orphan():
    left = started(11, 1, "python upload.py", tags={"CLEARML_TASK_ID": "a", "CLEARML_PROC_MASTER_ID": "9:a"})
    assert (verdict(left), verdict(left, writes_files=True), verdict(left, listens=True)) == (
        "proven",
        None,
        None,
    )


def test_a_worker_is_not_killed_by_rule_while_a_shell_runs_below_it():
    worker = replace(FORKS[0], name="pt_data_worker")
    assert (verdict(worker), verdict(worker, started(13, worker, "bash", terminal=1))) == (
        "proven",
        "suspected",
    )
