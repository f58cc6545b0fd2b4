"""The order of merged stacks and their sentence, on made-up stacks."""

import pytest

from jobtop.analysis.stacks.merge import members_of, merge
from jobtop.analysis.stacks.wording import verdict_on
from jobtop.sample.stacks import ProcessStacks
from jobtop.sources.process.variables import masked_value
from tests.support.scripted import process
from tests.support.stacks import thread

REDUCES = thread("train", 20, "all_reduce")
HEARTBEAT = thread("beat", 5, wait="timer", main=False, wakes=4)


def members(threads_by_rank, host=None, workers=()):
    """Ranks with pids from 10, and workers, each given as its rank and its thread, with pids from 50."""
    rows = [(10 + rank, 1, rank, threads) for rank, threads in threads_by_rank.items()]
    rows += [(50 + number, 10 + rank, rank, [main]) for number, (rank, main) in enumerate(workers)]
    processes = [process(pid, "python", "train.py", ppid=ppid, rank=rank) for pid, ppid, rank, _ in rows]
    stacks = [ProcessStacks(p.id, 0, tuple(row[3])) for p, row in zip(processes, rows, strict=True)]
    return members_of(processes, stacks, host)


def sentence(found):
    return verdict_on(merge(found), found).sentence


def test_the_worker_that_a_rank_waits_for_comes_before_one_that_prefetches():
    ranks = {0: [REDUCES], 1: [thread("train", 18, "_try_get_data", "poll")], 2: [REDUCES]}
    workers = [(0, thread("decode", 3, wait="running", held=False)), (1, thread("fetch", 8, wait="read"))]
    assert sentence(members(ranks, workers=workers)) == (
        "worker 51 of rank 1 waits in fetch (train.py:8), for data to read; "
        "ranks 0, 2 wait for it in all_reduce"
    )


def test_a_heartbeat_and_a_logger_are_not_blamed():
    logger = thread("log", 7, "get", main=False)
    ranks = {0: [REDUCES, HEARTBEAT], 1: [thread("load", 9, "get"), HEARTBEAT, logger]}
    assert sentence(members(ranks)).startswith("rank 1 waits in load (train.py:9), in get;")


def test_a_heartbeat_is_not_blamed_while_the_main_thread_waits_for_a_child():
    found = members({0: [thread("decode", 8, wait="child"), HEARTBEAT]})
    assert sentence(found) == "rank 0 waits in decode (train.py:8), for a child to end"


def test_an_idle_event_loop_is_said_to_be_one():
    found = members({0: [thread("main", 8, "_run_once", "poll")]})
    assert sentence(found).endswith("for an event, as all its asyncio tasks do")


def test_ranks_that_spin_at_a_later_line_as_under_nccl_are_not_blamed():
    item = thread("train", 22, wait="running")
    for count in (2, 4):
        ranks = {rank: [item] for rank in range(count)} | {1: [thread("load", 9, "get")]}
        assert [member.process.rank for member in merge(members(ranks))[0].members] == [1]


def test_hosts_are_merged_although_their_pids_are_the_same():
    found = members({0: [REDUCES], 1: [REDUCES]}, "a") + members({2: [thread("save", 4)], 3: [REDUCES]}, "b")
    assert sentence(found) == (
        "rank 2 on b waits in save (train.py:4), for a lock; ranks 0, 1, 3 wait for it in all_reduce"
    )


def test_a_stopped_rank_comes_first_although_it_is_in_the_collective():
    ranks = {0: [REDUCES], 1: [REDUCES], 2: [thread("train", 20, "all_reduce", "stopped")]}
    assert sentence(members(ranks)).startswith("rank 2 is stopped in train (train.py:20)")


def test_a_gap_among_ranks_that_all_wait_is_named():
    assert sentence(members({0: [REDUCES], 2: [REDUCES]})).endswith("in all_reduce; rank 1 was not seen")


@pytest.mark.parametrize(
    "ranks",
    [
        {0: [thread("train", 20, wait="running", held=False)], 1: [REDUCES]},
        {0: [thread("step", 3, wait="running")], 1: [thread("train", 9, "barrier")]},
        {0: [thread("save", 3, wait="timer", written=10**6)], 1: [thread("train", 9, "barrier")]},
        {0: [thread("step", 3, wait="timer", wakes=9)], 1: [thread("train", 20, "all_reduce", wakes=9)]},
        {0: [thread("step", 3, wait="timer", wakes=9)]},
        {0: [thread("step", 3, "get", wakes=9)]},
    ],
    ids=["moves", "computes", "saves", "collectives complete", "light steps", "fed by a queue"],
)
def test_a_healthy_job_is_said_to_work(ranks):
    assert sentence(members(ranks)).startswith("it is working")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("password", "1234"),
        ("hf_token", '"hunter2"'),
        ("credentials", '("ml", "hunter2")'),
        ("config", '{"user": "ml", "password": "hunter2"}'),
        ("url", '"postgres://ml:hunter2@db/runs"'),
    ],
)
def test_a_secret_in_a_variable_is_masked(name, value):
    masked = masked_value(name, value)
    assert "hunter2" not in masked
    assert "1234" not in masked


def test_counts_are_shown_whatever_their_names():
    assert [masked_value(name, "412") for name in ("step", "token", "key")] == ["412"] * 3
