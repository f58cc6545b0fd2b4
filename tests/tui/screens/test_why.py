"""The key w and its screen."""

import asyncio
import threading

from jobtop.actions import heap
from jobtop.actions.inject import Route
from jobtop.sample.stacks import ProcessStacks
from jobtop.units import MIB
from tests.support.scripted import ScriptedFeed, driven, process, snapshot
from tests.support.stacks import thread


class StackFeed(ScriptedFeed):
    def __init__(self, threads, read_only=False, **fields):
        ranks = [process(10 + n, "python", "train.py", rank=n, **fields) for n in range(len(threads))]
        super().__init__(snapshot(*ranks, read_only=read_only))
        self.threads, self.may_answer = threads, threading.Event()
        self.may_answer.set()

    def stacks(self, processes, seconds):
        self.may_answer.wait()
        return tuple(ProcessStacks(it, 0, (self.threads[it.pid - 10],)) for it in processes)

    def plan(self, request):
        return heap.HeapPlan(tuple(Route(it, "python", False, "its hook") for it in request.processes))

    def apply(self, plan):
        self.applied.append(plan)
        return heap.HeapOutcome((heap.ProcessMemory(10, "held", "predictions grows 6M/s", remedy="Clone."),))


async def test_w_on_one_rank_answers_for_its_whole_launch_in_read_only_mode():
    feed = StackFeed([thread("train", 20, "all_reduce"), thread("load", 9, "get")], read_only=True)
    async with driven(feed, (80, 24)) as app:
        await app.press("down", "down", "w")
        await app.wait_for("still, waiting in all_reduce")
        assert app.lines[1].startswith(" rank 1 waits in load (train.py:9)")


async def test_memory_is_looked_at_only_after_a_yes_and_the_leak_becomes_the_sentence():
    feed = StackFeed([thread("train", 20, wait="running", held=False)], growth=6.0 * MIB)
    async with driven(feed, (80, 24)) as app:
        await app.press("w")
        await app.wait_for("rank 0 grows 360M/min; it is working")
        for keys in (["enter"], ["right", "enter"]):
            assert not feed.applied
            await app.press("m")
            await app.wait_for("Code will run in 1 process")
            await app.wait_for("train.py 10 (rank 0): its hook")
            await app.press(*keys)
        await app.wait_for("Clone.")
        assert app.lines[1].strip() == "predictions grows 6M/s"


async def test_the_screen_shows_progress_and_can_be_left_meanwhile():
    feed = StackFeed([thread("train", 20)])
    feed.may_answer.clear()
    async with driven(feed) as app:
        await app.press("w")
        await app.wait_for("Reading stacks")
        await app.press("escape")
        await app.wait_for("COMMAND")
        feed.may_answer.set()


async def test_leaving_the_screen_stops_its_census():
    feed, stopped = StackFeed([thread("train", 20, wait="running", held=False)]), threading.Event()

    def apply(plan):
        stopped.set() if plan.stops else stopped.wait(60)
        return heap.HeapOutcome(())

    feed.apply = apply
    async with driven(feed) as app:
        await app.press("w")
        await app.wait_for("it is working")
        await app.press("m")
        await app.wait_for("Code will run in 1 process")
        await app.press("right", "enter")
        await app.wait_for("Counting objects")
        assert not stopped.is_set()
        await app.press("escape")
        assert await asyncio.to_thread(stopped.wait, 30)


async def test_a_thread_that_keeps_waking_is_not_called_still_and_an_idle_loop_gets_a_way_on():
    feed = StackFeed([thread("main", 8, "_run_once", "poll"), thread("feed", 9, "join", wakes=48)])
    async with driven(feed) as app:
        await app.press("w")
        await app.wait_for("rank 1: waiting in join at every look, but woke 48 times")
        await app.wait_for("python -m asyncio pstree")
