"""Runs many incidents and healthy look-alikes at once, for a test that has a PID namespace of its own."""

import contextlib
import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from jobtop import config
from jobtop.live import LiveFeed
from jobtop.snapshot import Snapshot
from tests.support.namespaces import INSIDE
from tests.support.processes import WORKLOADS, run_jobtop

THRESHOLDS = """
[findings]
orphan_after = 2
launcher_after = 2
disk_wait_after = 2
idle_gpu_after = 2
"""
SETTLED_SECONDS = 4  # after the cue: longer than every threshold, so a false finding has had time to show
_CASE = re.compile(rb"(?:^|\0)CASE=([^\0]+)")


class Case(NamedTuple):
    """One incident or healthy look-alike.

    `script` is for sh, with $PYTHON, $SCENE, $WORKLOADS, an empty $FOLDER, and $CUE, a file to come.
    """

    name: str
    script: str
    finds: str = ""  # the kinds of finding that it must have, and it may have no other
    cold: bool = True  # whether a jobtop that starts afterwards finds them too


def private_shm():
    assert INSIDE in os.environ, "mark the test `isolated`"
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)


def case_of(pid):
    """The name of the case that a process belongs to. A zombie has no environment, so its parent's counts."""
    with contextlib.suppress(OSError, psutil.Error):
        if (process := psutil.Process(pid)).status() == psutil.STATUS_ZOMBIE:
            pid = process.threads()[-1].id if process.num_threads() > 1 else process.ppid()
        if match := _CASE.search(Path(f"/proc/{pid}/environ").read_bytes()):
            return match[1].decode()
    return None


def pids_of(name):
    return [pid for pid in psutil.pids() if case_of(pid) == name]


class Scenarios:
    """Starts the cases, and waits until each is ready."""

    def __init__(self, spawn, folder, cases, python=sys.executable):
        private_shm()
        self.cases, self._cue = cases, folder / "cue"
        self._started = []
        for number, case in enumerate(cases):
            (own := folder / str(number)).mkdir()
            variables = {"PYTHON": python, "SCENE": f"{python} {WORKLOADS / 'scenes.py'}", "CASE": case.name}
            variables |= {"WORKLOADS": WORKLOADS, "FOLDER": own, "CUE": self._cue}
            environment = {name: str(value) for name, value in variables.items()}
            self._started.append(spawn.command("sh", "-c", case.script, env=environment, cwd=own))
        for case, process in zip(cases, self._started, strict=True):
            assert select.select([process.stdout], [], [], 100)[0], f"{case.name} is not ready"
            assert any("ready" in line for line in process.stdout), f"{case.name} ended before it was ready"

    def check(self, age=0):
        """Watch, give the cue when all is `age` seconds old, and hold every case to what it must show."""
        wanted = {case.name: set(case.finds.split()) for case in self.cases}
        with LiveFeed(config.load()) as feed:
            self._watch(feed, wanted, age, until=None)
            self._cue.touch()
            for process in self._started:
                process.stdin.close()
            self._watch(feed, wanted, SETTLED_SECONDS, until=wanted)
        result = run_jobtop("check", "--json", "--seconds", 0.5)
        assert result.returncode == (1 if any(case.finds and case.cold for case in self.cases) else 0), result
        snapshot = msgspec.json.decode(result.stdout, type=Snapshot)
        wanted |= {case.name: set() for case in self.cases if not case.cold}
        assert not (wrong := _differences(self._kinds(snapshot), wanted)), wrong
        return snapshot

    def _watch(self, feed, allowed, seconds, until):
        started = time.monotonic()
        while True:
            for process in self._started:
                process.poll()
            snapshot = feed.tick(wait=True)
            found, elapsed = self._kinds(snapshot), time.monotonic() - started
            assert not {name for name in found if found[name] and not allowed[name]}, snapshot.findings
            if elapsed >= seconds and until in (None, found):
                return
            assert elapsed < 25, _differences(found, allowed)
            time.sleep(0.25)

    def _kinds(self, snapshot):
        kinds = {case.name: set() for case in self.cases}
        for finding in snapshot.findings:
            if finding.kind in {"oom-soon", "oom-killed"}:  # the machine's memory is not this test's alone
                continue
            names = {case_of(pid) for pid in finding.pids if psutil.pid_exists(pid)} - {None}
            names |= {name for name in kinds if f"/dev/shm/{name}" in " ".join(finding.evidence)}
            for name in names:
                kinds[name].add(finding.kind)
        return kinds


def _differences(found, wanted):
    return {name: found[name] for name in found if found[name] != wanted[name]}


def killed_as_orphans(cases):
    """Run `kill --orphans`, and return the number of processes that each case lost."""
    before = {case.name: set(pids_of(case.name)) for case in cases}
    result = run_jobtop("kill", "--orphans", "--yes", "--json", "--grace", 2)
    assert result.returncode == 0, result
    targets = set(msgspec.json.decode(result.stdout)["targets"])
    return {name: len(pids & targets) for name, pids in before.items() if pids & targets}
