"""Lost ties show that any program was a worker, unless it was put aside on purpose or is at work."""

import os
import socket

import pytest
from msgspec.structs import replace

from jobtop.sample.probes import Traces
from jobtop.sample.waits import LostTies, OrphanEvidence
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.probes.ties import TieReader
from tests.support.samples import START, Machine
from tests.support.typed import INIT, started

WORKERS = [started(pid, 1, "./solver", session=9, group=10) for pid in (11, 12)]
SOCKET = {"reads": True, "writes": True}
ALL_STREAMS = {"streams": frozenset({0, 1, 2})}


def verdict(processes, ties, init=INIT, machine=None, **facts):
    asleep = {"threads": frozenset({"other"}), "last_ran": START - 3600, "slept": 0.0, "wakes": START + 3600}
    traces = Traces(
        lost_ties=tuple(LostTies(process.id, **ties) for process in processes if ties),
        orphan_evidence=tuple(OrphanEvidence(process.id, **asleep | facts) for process in processes),
    )
    findings = (machine or Machine()).tick(init, *processes, traces=traces).findings
    return next(("suspected" if f.suspected else "proven" for f in findings if f.kind == "orphans"), None)


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, "proven"),
        ({"wakes": START + 30}, "suspected"),
        ({"wakes": None, "threads": frozenset({"child"})}, "suspected"),
        ({"awaits_signal": True}, "suspected"),
        ({"writes_files": True}, "suspected"),
        ({"writes_files": True, "slept": 600.0, "last_ran": START}, None),
        ({"writes_files": True, "last_output": START - 600}, "suspected"),
        ({"writes_files": True, "last_output": START}, None),  # a JVM's main thread sleeps while others log
        ({"writing": True}, None),
        ({"connected": True}, None),
        ({"listens": True, "wakes": None}, None),
        ({"threads": frozenset({"reading"}), "peers": frozenset({99})}, None),
        ({"threads": frozenset()}, None),
    ],
)
def test_a_sign_of_work_overrules_a_broken_socket(facts, expected):
    assert verdict(WORKERS, SOCKET, **facts) == expected


@pytest.mark.parametrize(
    ("fields", "ties", "expected"),
    [
        ({}, {}, None),
        ({}, SOCKET, "suspected"),
        ({}, SOCKET | {"owner": 10}, "proven"),
        ({}, {"owner": 10}, "suspected"),
        ({}, ALL_STREAMS | {"owner": 5}, "suspected"),  # any descendant inherits the variable
        ({}, {"owner": 10, "nohup": True}, None),
        ({}, ALL_STREAMS, "suspected"),
        ({}, ALL_STREAMS | {"nohup": True}, None),
        ({"background": True}, ALL_STREAMS, None),
        ({"background": True}, {"connection": True}, None),
        ({"group": 11}, SOCKET | ALL_STREAMS, None),
        ({"forked": True}, {"connection": True, "nohup": True}, "suspected"),  # as PySpark's worker is
        ({"forked": True, "session": 10}, {"writes": True}, None),
    ],
)
def test_a_lone_process_needs_a_second_sign_to_be_proven(fields, ties, expected):
    assert verdict([replace(WORKERS[0], **fields)], ties) == expected


@pytest.mark.parametrize(
    ("ties", "facts", "expected"),
    [
        ({}, {}, "proven"),
        ({}, {"slept": 600.0}, "suspected"),
        ({"connection": True}, {"writes_files": True}, "suspected"),
        ({"connection": True}, {"writes_files": True, "listens": True}, "proven"),
        ({"connection": True}, {"writes_files": True, "listens": True, "writing": True}, None),
    ],
)
def test_what_a_lightning_rank_left_to_run_now_and_then_is_not_proven(ties, facts, expected):
    tags = {"LOCAL_RANK": "1", "NODE_RANK": "0", "WORLD_SIZE": "2"}
    rank = started(11, 1, "python /work/train.py", session=9, group=10, tags=tags)
    assert verdict([rank], ties, **facts) == expected


@pytest.mark.parametrize(
    ("command", "fields", "tags"),
    [
        ("python /work/later.py", {"background": True}, {"NODE_RANK": "0"}),
        (
            "python -u eval.py",
            {},
            {"RANK": "1", "CROSS_RANK": "0", "LOCAL_SIZE": "2", "MASTER_PORT": "29500"},
        ),
    ],
    ids=["Lightning", "DeepSpeed"],
)
def test_a_program_that_only_inherited_a_ranks_tags_is_not_proven(command, fields, tags):
    tags = {"LOCAL_RANK": "1", "WORLD_SIZE": "2"} | tags
    assert verdict([started(11, 1, command, session=9, group=10, tags=tags, **fields)], {}) == "suspected"


def test_subshells_that_were_put_in_the_background_are_no_workers():
    fields = {"session": 9, "group": 10, "forked": True, "background": True, "stack": 7}
    assert verdict([started(pid, 1, "bash run.sh", **fields) for pid in (11, 12)], ALL_STREAMS) is None


def test_the_workers_of_a_program_that_runs_as_init_have_their_parent():
    init = started(1, 0, "./server")
    assert verdict([started(pid, init, "./solver") for pid in (11, 12)], SOCKET, init=init) is None


@pytest.mark.parametrize(
    ("parent", "status", "expected"),
    [("./driver", 9, "suspected"), ("./driver", 0, None), ("bash run.sh", 9, None)],
)
def test_an_idle_child_of_a_program_that_was_seen_to_die_is_suspected(parent, status, expected):
    machine, parent = Machine(), started(10, 1, parent, session=9)
    machine.tick(INIT, parent, replace(WORKERS[0], ppid=10))
    machine.tick(INIT, replace(parent, state="zombie", wait_status=status), WORKERS[0])
    machine.tick(INIT, WORKERS[0], seconds=30)
    assert verdict(WORKERS[:1], {}, machine=machine) == expected


def test_reading_the_ties_of_a_real_process_takes_none_of_its_input(spawn):
    gone = spawn.command("true")
    gone.wait()
    (unread, feed), (ours, theirs) = os.pipe(), socket.socketpair()
    os.write(feed, b"task")
    variables = {"APP_PARENT_PID": str(gone.pid), "SSH_AGENT_PID": "2"}
    with ours, theirs:
        child = spawn.command("sleep", "100", env=variables, pass_fds=[unread, theirs.fileno()])
    os.close(feed)
    procfs = Procfs()
    process = next(process for process in procfs.processes() if process.pid == child.pid)

    (ties,) = TieReader(procfs).read({child.pid: process})

    assert ties == LostTies(process.id, reads=True, writes=True, owner=gone.pid, nohup=ties.nohup)
    with open(unread, "rb") as left:
        assert left.read() == b"task"
