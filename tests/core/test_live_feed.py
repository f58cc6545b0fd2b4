"""The tick loop of a live feed, its subscribers, and what it does without sampling."""

import errno
import os
import subprocess
import sys
import threading

import psutil
import pytest

from jobtop.config import Config
from jobtop.live import LiveFeed, Scope
from jobtop.units import HOUR
from tests.support.feeds import attached


def test_every_subscriber_gets_every_tick_and_a_hint_brings_the_next_one_forward():
    first, second = [], []
    with attached(os.getpid(), interval=HOUR) as feed:
        feed.subscribe(lambda sample, snapshot: first.append(sample.clock))
        feed.subscribe(lambda sample, snapshot: len(first) == 3 and feed.stop())
        feed.subscribe(lambda sample, snapshot: second.append(snapshot.clock))
        feed.run(max_wait=lambda: 0)
    assert len(first) == 3
    assert first == second


@pytest.mark.parametrize("end", [LiveFeed.stop, LiveFeed.close])
def test_another_thread_ends_the_loop_without_waiting_for_the_interval(end):
    ticked = threading.Event()
    with attached(os.getpid(), interval=HOUR) as feed:
        feed.subscribe(lambda *_: ticked.set())
        (loop := threading.Thread(target=feed.run, daemon=True)).start()
        assert ticked.wait(60)
        end(feed)
        loop.join(60)
        assert not loop.is_alive()


def test_only_the_errors_that_are_named_are_skipped():
    errors = [errno.EMFILE, errno.EIO]

    def fail(*_):
        raise OSError(errors.pop(0), "")

    with attached(os.getpid(), interval=HOUR) as feed, pytest.raises(OSError) as raised:
        feed.subscribe(fail)
        feed.run(max_wait=lambda: 0, skip_errors=[errno.EMFILE])
    assert raised.value.errno == errno.EIO


def test_one_snapshot_from_a_feed_that_was_not_started_leaves_no_helper_running(spawn):
    job = spawn.command("sleep", 600)
    before = psutil.Process().children()
    snapshot = LiveFeed(Config(), Scope(LiveFeed(Config()).find(job.pid))).settled(0)
    assert [process.pid for process in snapshot.processes] == [job.pid]
    assert psutil.Process().children() == before


def test_killing_a_pid_needs_no_thread_sampler_or_analyser(spawn):
    job = spawn.command("sleep", 600)
    code = """
import atexit, sys, threading, jobtop_tui.cli
def out_of_tasks(thread): raise RuntimeError("can't start new thread")
threading.Thread.start = out_of_tasks
atexit.register(lambda: print({"jobtop.sources.sampler", "jobtop.analysis.analyser"} & set(sys.modules)))
jobtop_tui.cli.main()
"""
    printed = subprocess.check_output([sys.executable, "-c", code, "kill", "--yes", str(job.pid)], text=True)
    assert printed.endswith("set()\n")
    assert job.wait() == -15
