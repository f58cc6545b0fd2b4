"""Calls that run side by side."""

import sys
import threading

import pytest

from jobtop import background
from jobtop.background import in_parallel


def test_all_calls_run_at_once_and_their_results_keep_their_order():
    together = threading.Barrier(5, timeout=30)
    assert in_parallel(lambda item: together.wait() * 0 + item, range(5)) == [0, 1, 2, 3, 4]


def test_no_more_threads_work_than_were_asked_for():
    assert len(set(in_parallel(lambda _: threading.current_thread(), range(50), at_once=2))) <= 2


def test_an_error_is_raised_only_after_the_other_calls():
    done = []
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda item: done.append(1 // item), [0, 1, 1], at_once=1)
    assert done == [1, 1]


def test_the_caller_does_the_work_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert in_parallel(abs, [-1, -2]) == [1, 2]


def test_an_interrupted_caller_stops_the_calls_and_lets_them_clean_up(monkeypatch):
    stop, cleaned, wait = threading.Event(), [], threading.Event.wait
    monkeypatch.setattr(background, "LEAVING_SECONDS", 30)

    def work(item):
        wait(stop, 30)
        cleaned.append(item)

    def interrupted(event, timeout=None):
        if timeout is None and sys._getframe(1).f_code is in_parallel.__code__:
            raise KeyboardInterrupt
        return wait(event, timeout)

    monkeypatch.setattr(threading.Event, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        in_parallel(work, ["only"], stop=stop)
    assert (stop.is_set(), cleaned) == (True, ["only"])
