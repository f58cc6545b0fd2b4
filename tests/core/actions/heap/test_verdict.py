"""The verdict that made-up readings get."""

import pytest

from jobtop.actions.heap.readings import Amounts, Count, Garbage, Row, Variable
from jobtop.units import MIB
from tests.support.census import judge, rising

NO_GARBAGE = Garbage(0, 0, 0, None, None, 0, True)


def counts(items=(1,) * 5, each=MIB, gpu=False, name="kept", **fields):
    """Five counts of a list with this many items."""
    made = []
    for at, length in enumerate(items):
        amounts = Amounts(gpu=length * each) if gpu else Amounts(length * each)
        rows = Row((name, "[*]"), length, amounts, amounts, kind="Tensor"), Row((name,), 1, total=amounts)
        variable = Variable("local", "main", "/srv/train.py", False, rows if length else rows[1:])
        made.append(Count(at, [variable], **{"garbage": NO_GARBAGE} | fields))
    return made


def test_a_list_that_grows_is_the_holder():
    found = judge(counts((10, 16, 22, 28, 34)), resident=rising(6))
    assert (found.cause, found.summary) == ("held", "kept grows 6M/s: 10 to 34 tensors")
    assert found.holders[0].growth == 6 * MIB
    assert found.remedy


def test_tensors_on_a_gpu_are_counted_apart():
    found = judge(counts((10, 16, 22, 28, 34), gpu=True), gpu=rising(6))
    assert found.summary == "kept grows 6M/s on the GPU: 10 to 34 tensors"
    assert (found.holders[0].growth, found.holders[0].gpu_growth) == (0, 6 * MIB)


@pytest.mark.parametrize(
    ("taken", "process"),
    [
        pytest.param(counts(), {}, id="flat"),
        pytest.param(counts((9, 18, 27, 2, 11)), {"resident": (109, 118, 100, 102)}, id="a sawtooth"),
        pytest.param(counts((10, 20, 30, 40, 50), each=32), {}, id="a list of losses"),
        pytest.param(counts((0, 0, 1, 2, 3)), {}, id="a temporary that was further on each time"),
        pytest.param(
            counts((0, 0, 1, 2, 3)), {"resident": (100, 100, 100, 109)}, id="and one that is noticed"
        ),
        pytest.param(counts((10, 20, 30, 40, 50)), {}, id="objects that move between names"),
        pytest.param(counts(), {"free": (300,) * 4}, id="free memory that was given back"),
        pytest.param(counts(), {"resident": rising(1), "in_use": (60,) * 4, "free": rising(1)}, id="drift"),
    ],
)
def test_a_healthy_job_is_not_accused(taken, process):
    found = judge(taken, **process)
    assert (found.cause, found.holders) == ("none", ())


def test_a_small_list_is_not_blamed_for_native_growth():
    found = judge(counts((10, 20, 30, 40, 50), each=4096), resident=rising(5))
    assert (found.cause, found.holders) == ("native", ())


def test_a_heap_that_is_mostly_free_is_fragmented():
    assert judge(counts(), in_use=(10,) * 4, free=(85,) * 4).cause == "fragmented"
    assert judge(counts(), resident=rising(5), in_use=(60,) * 4, free=(20, 25, 30, 35)).cause == "fragmented"


@pytest.mark.parametrize(
    ("taken", "process", "words"),
    [
        (counts((5, 5, 25, 25, 25)), {"resident": (100, 100, 120, 120)}, "grew once"),
        (counts((10, 20, 30, 40, 50)), {"resident": rising(10), "peak": (300,) * 4}, "larger before"),
        (counts(complete=False), {"resident": rising(5)}, "could not be counted whole"),
        (counts(garbage=None), {"resident": rising(5)}, "too large to search"),
        (counts(), {"resident": rising(5), "in_use": (500,) * 4, "reserved": (600,) * 4}, "set aside"),
        (counts(), {"resident": rising(5), "objects": (1, 5, 9, 13)}, "Python's objects"),
        (counts(), {"resident": rising(5), "imports": 90}, "still importing"),
        (counts(), {"gpu": rising(5)}, "5M/s on the GPU"),
    ],
)
def test_a_doubt_is_stated_and_nothing_is_guessed(taken, process, words):
    found = judge(taken, **process)
    assert found.cause == "unknown"
    assert words in found.summary


def test_a_name_from_the_job_cannot_reach_the_terminal():
    found = judge(counts((1, 2, 3, 4, 5), name="a\x1b]0;b"), resident=rising(1))
    assert found.holders[0].name == "a?]0;b"
    assert "".join([found.summary, *found.evidence]).isprintable()
