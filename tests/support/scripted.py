"""A feed that shows the snapshots that a test gives it, and a way to drive the screen on one."""

import asyncio
import contextlib
import queue
import time

from jobtop.actions.kill import KillOutcome, KillPlan, Target
from jobtop.analysis.history import Histories
from jobtop.on_request import Descriptors, Details, Threads
from jobtop.snapshot import Job, Node, Process, Snapshot
from jobtop.units import GIB, MIB
from jobtop_tui.ui.app import JobtopApp
from jobtop_tui.ui.screens.monitor import MonitorScreen


def process(pid, name="python", *arguments, **fields):
    defaults = {
        "start_time": 0.0,
        "ppid": 0,
        "command": (name, *arguments),
        "user": "ml",
        "state": "sleeping",
    }
    defaults |= {"cpu_percent": 0.0, "rss": 10 * MIB, "pss": None, "gpu_memory": 0, "job": "train"}
    return Process(pid=pid, name=name, **defaults | fields)


def snapshot(*processes, clock=1000.0, jobs=None, **fields):
    """A snapshot of these processes. `jobs` has, by id, the fields that differ from a plain tree's."""
    members = {}
    for member in processes:
        members.setdefault(member.job, []).append(member)
    made = []
    for job, group in members.items():
        plain = {"name": job, "kind": "system" if job == "system" else "tree", "memory_source": "pss"}
        plain |= {"memory": sum(p.rss for p in group), "gpu_memory": sum(p.gpu_memory or 0 for p in group)}
        plain |= {
            "user": group[0].user,
            "start_time": 0.0,
            "cpu_percent": sum(p.cpu_percent or 0 for p in group),
        }
        made.append(Job(id=job, pids=tuple(p.pid for p in group), **plain | (jobs or {}).get(job, {})))
    defaults = {"host": "gpu-07", "node": Node(64, 38.0, 212 * GIB, 503 * GIB), "time": 1.7e9 + clock}
    return Snapshot(clock=clock, processes=processes, jobs=tuple(made), **defaults | fields)


class ScriptedFeed:
    def __init__(self, *snapshots):
        self.histories = Histories()
        self.requests, self.applied = [], []
        self._queue = queue.SimpleQueue()
        for each in snapshots:
            self.histories.add(each)
        self.latest = snapshots[-1] if snapshots else None

    def put(self, item):
        """Queue a snapshot, an error to raise, or None to end the stream."""
        if isinstance(item, Snapshot):
            self.histories.add(item)
            self.latest = item
        self._queue.put(item)

    def snapshots(self):
        while item := self._queue.get():
            if isinstance(item, Exception):
                raise item
            yield item

    def details(self, process):
        return Details(process)

    def threads(self, process):
        return Threads(0, ())

    def descriptors(self, process):
        return Descriptors(0, ())

    def figures(self):
        return ()

    def cores(self):
        return ()

    def plan(self, request):
        self.requests.append(request)
        ids = set(request.processes)
        chosen = (p for p in self.latest.processes if p.id in ids)
        targets = tuple(Target(p.pid, p.start_time, p.name, p.command, p.user, 1000, p.rss) for p in chosen)
        return KillPlan(targets, tree=request.tree, signal=request.signal, job=request.job)

    def apply(self, plan):
        self.applied.append(plan)
        ids = tuple(target.id for target in plan.targets)
        return KillOutcome(plan.signal, ids, ids)

    def want_gpu_details(self):
        pass

    def stacks(self, processes, seconds):
        return ()

    def metadata_near(self, processes):
        return {}

    def close(self):
        self._queue.put(None)


class Driven:
    """The running app, with Textual's Pilot on it. Tests read Textual's private names only through this."""

    def __init__(self, pilot, feed, monitor):
        self.pilot, self.app, self.feed, self.monitor = pilot, pilot.app, feed, monitor

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def notifications(self):
        return [notification.message for notification in self.app._notifications]

    def line_with(self, text):
        found = [line for line in self.lines if text in line]
        assert found, f"{text!r} is not on the screen:\n{self.text}"
        return found[0]

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def show(self, snapshot):
        self.feed.put(snapshot)
        await self.until(lambda: self.monitor.snapshot is snapshot)

    async def wait_for(self, text):
        await self.until(lambda: text in self.text)

    async def until(self, condition, seconds=30):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"still false after {seconds} s:\n{self.text}"
            await asyncio.sleep(0.01)


def driven(feed, size=(100, 30), **settings):
    """Run the main screen on a feed that has a `latest` snapshot, or on a ScriptedFeed of one snapshot."""
    feed = ScriptedFeed(feed) if isinstance(feed, Snapshot) else feed
    return driven_screen(MonitorScreen(feed, feed.latest), size, feed, **settings)


@contextlib.asynccontextmanager
async def driven_screen(screen, size, feed=None, **settings):
    """Run the app on any first screen, and close its feed afterwards."""
    try:
        async with JobtopApp(screen, **settings).run_test(size=size) as pilot:
            yield Driven(pilot, feed, screen)
    finally:
        if feed:
            feed.close()
