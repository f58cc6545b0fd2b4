"""The app that the fuzz drives: `python -m tests.support.fuzzed monitor|hosts|RECORDING`.

Its processes, files and hosts are made up and its actions do nothing, so no key can harm anything.
It writes the name of the top screen to standard error when it is ready, and on F12. No key quits it.
"""

import itertools
import os
import random
import sys
import threading
import time
from pathlib import Path

from textual.binding import Binding

from jobtop.actions import gc
from jobtop.actions.kill import KillRequest
from jobtop.actions.reset import Change, ResetOutcome, ResetPlan, ResetRequest
from jobtop.config import Config
from jobtop.errors import BadInputError, RefusedError
from jobtop.recording.player import Player
from jobtop.recording.reader import Recording
from jobtop.remote import protocol
from jobtop.remote.delta import difference
from jobtop.remote.host import Host
from jobtop.remote.summary import summarise
from jobtop.remote.transports import Transport
from jobtop.sample.tick import MetadataFile
from jobtop.snapshot import Finding, Limit
from jobtop.units import GIB, MIB
from jobtop_tui.ui import app
from jobtop_tui.ui.app import JobtopApp
from jobtop_tui.ui.screens.hosts import HostsScreen
from jobtop_tui.ui.screens.monitor import MonitorScreen
from jobtop_tui.ui.screens.replay import ReplayScreen
from tests.support.scripted import ScriptedFeed, process, snapshot

TICK_SECONDS = 0.3
FILES = tuple(MetadataFile(f"/runs/{it}.pid", "pid", it, ("made up",)) for it in ("stale", "unknown", "live"))


def snapshot_at(tick):
    """The snapshot of a tick. Processes, a finding and a file come and go."""
    workers = [process(200 + n, "worker", ppid=101) for n in range(4)]
    transient = [process(300 + n, f"[b]名{n}", job="eval", user="other") for n in range(tick % 7, 9)]
    trainer = process(101, "python", "train.py", rss=GIB + tick * MIB)
    findings = (Finding("stuck", (101,), "train.py is stuck", "stuck:101", action="kill", job="train"),)
    return snapshot(
        *(trainer, *workers, *transient, process(1, "init", job="system")),
        clock=1000.0 + tick,
        limits=(Limit("cgroup", "train", trainer.rss, 64 * GIB, job="train"),),
        findings=findings if tick % 9 < 7 else (),
        metadata=FILES[: 2 + tick % 2],
    )


class BusyFeed(ScriptedFeed):
    """A feed that answers at once or late, and sometimes refuses."""

    def details(self, process):
        self._delay_or_refuse()
        return super().details(process)

    def plan(self, request):
        self._delay_or_refuse()
        if isinstance(request, KillRequest):
            return super().plan(request)
        if isinstance(request, ResetRequest):
            file = None if request.undo else FILES[0]
            return ResetPlan(request.path, (Change(request.path),), None, 0, file, force=request.force)
        return gc.GcPlan(tuple(gc.Target(it, "python", "hook", "its hook") for it in request.processes))

    def apply(self, plan):
        self._delay_or_refuse()
        if isinstance(plan, ResetPlan):
            return ResetOutcome(plan.path, plan.undo, verified=True)
        if isinstance(plan, gc.GcPlan):
            done = (gc.Collection(it.process, it.name, "freed", MIB, "freed 1M") for it in plan.targets)
            return gc.GcOutcome(tuple(done))
        return super().apply(plan)

    def watch_metadata(self, folder):
        self._delay_or_refuse()

    def metadata_log(self, path):
        self._delay_or_refuse()
        return ("step 1", "step 2")

    def metadata_near(self, processes):
        self._delay_or_refuse()
        return {"/other": (MetadataFile("/other/a.pid", "pid", "live", ("made up",), processes[:1]),)}

    def _delay_or_refuse(self):
        time.sleep(random.choice([0, 0, 0.002, 0.02, 0.1]))
        if random.random() < 0.1:
            raise random.choice([BadInputError, RefusedError])("not [/now]")


class MadeUpHost(Host):
    def __init__(self, name, feed):
        super().__init__(name, Transport(list), protocol.Start())
        self._feed = feed

    def ask(self, call, kind, seconds=None):
        return call.answer(self._feed)

    def put(self, shown):
        self._receive(None, protocol.Tick(summary=summarise(shown, None), delta=difference(None, shown)))


class FuzzedApp(JobtopApp):
    CSS_PATH = Path(app.__file__).with_name(JobtopApp.CSS_PATH)
    BINDINGS = (Binding("f12", "report", priority=True),)

    def on_ready(self):
        self.action_report()

    def action_report(self):
        os.write(2, f"on {type(self.screen).__name__}\n".encode())

    def action_quit(self):
        pass


def tick(*listeners):
    for number in itertools.count(1):
        for listener in listeners:
            listener.put(snapshot_at(number))
        time.sleep(TICK_SECONDS)


def first_screen(kind):
    if kind not in ("monitor", "hosts"):
        return ReplayScreen(Player(Recording(kind), Config()))
    feed = BusyFeed(snapshot_at(0))
    hosts = [MadeUpHost(f"gpu{n}", feed) for n in range(3)] if kind == "hosts" else []
    threading.Thread(target=tick, args=(feed, *hosts[:2]), daemon=True).start()  # the last never answers
    return HostsScreen(hosts, None, Config()) if hosts else MonitorScreen(feed, feed.latest)


if __name__ == "__main__":
    sys.exit(FuzzedApp(first_screen(sys.argv[1])).run_on_terminal())
