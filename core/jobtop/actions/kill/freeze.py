"""Stops a tree, so that none of it can fork away while it is being signalled."""

import contextlib
import logging
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from signal import SIGCONT, SIGSTOP

from jobtop.actions import signals
from jobtop.actions.kill.descendants import Descendants, age_order
from jobtop.actions.kill.protected import HELPER
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sources.linux.procfs import TICKS, Procfs, boot_time

MAX_FREEZE_SECONDS = 2.0  # a busy node may never give a scan in which nothing comes or goes
# These stop when their child does, and would stay stopped after it has gone.
_STOP_WITH_CHILD = {"su", "sudo", "runuser", "nsenter", "unshare", "script"}

_log = logging.getLogger(__name__)


class Freezer:
    """A context manager that stops processes. Whatever it stops is continued, even if jobtop gets SIGKILL."""

    def __init__(self, procfs: Procfs, tree: Descendants) -> None:
        self._procfs, self._tree = procfs, tree
        self._stopped: dict[ProcessId, ProcessSample] = {}
        self._stuck: set[ProcessId] = set()
        self._watchdog: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Freezer":
        try:
            self._watchdog = subprocess.Popen(
                [*HELPER, Path(__file__).with_name("watchdog.py")],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:  # a node that cannot fork needs its kill more than ever
            _log.warning("if jobtop is killed now, its targets may stay stopped: %s", error)
        return self

    def __exit__(self, *_: object) -> None:
        if self._watchdog:
            if not self._stopped:
                self._watchdog.kill()
            self._watchdog.communicate()

    @contextlib.contextmanager
    def held(self, *, forking: bool) -> Iterator[None]:
        """Stop the members and any that turn up meanwhile.

        `forking` says that the tree has been seen to grow.
        """
        try:
            self._stop_all(forking)
            yield
        finally:
            # Children first: when a group loses its last outside parent while one of its processes
            # is stopped, the kernel sends SIGHUP to the whole group.
            for process in sorted(self._stopped.values(), key=age_order, reverse=True):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    signals.send(process.id, SIGCONT)
            self._stopped.clear()
            self._tell("")

    def holds(self, process: ProcessSample) -> bool:
        return process.id in self._stopped

    def include(self, process: ProcessSample) -> None:
        """Continue this one too when the hold ends."""
        if not self.holds(process):
            self._stopped[process.id] = process
            self._tell(f"{process.pid} {round((process.start_time - boot_time()) * TICKS)}")

    def _stop_all(self, forking: bool) -> None:
        deadline = time.monotonic() + MAX_FREEZE_SECONDS
        size = len(self._tree.members)
        denied: set[ProcessId] = set()
        while time.monotonic() < deadline:
            self._tree.scan()
            living = self._tree.living()
            pids = {process.pid for process in living}
            grown = forking or len(self._tree.members) > size
            moving = [
                process
                for process in living
                if process.state != "stopped"
                and process.id not in denied
                and (process.ppid in pids or self._may_stop_top(process, grown))
            ]
            new = [process for process in moving if not self.holds(process)]
            denied.update(process.id for process in new if not self._stop(process))
            if new or not self._tree.settled:
                continue
            if all(process.id in self._stuck and process.state == "disk-wait" for process in moving):
                return
            time.sleep(0.002)  # they need a CPU to stop
        # A fork passes through D state too, so one that is there is given up on only after the whole timeout.
        self._stuck.update(process.id for process in self._tree.living() if process.state == "disk-wait")

    def _may_stop_top(self, process: ProcessSample, forking: bool) -> bool:
        """Whether a process may be stopped although its parent, outside the tree, may react to that."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if self._procfs.stat(process.ppid).name in _STOP_WITH_CHILD:
                return False
        # A shell takes the terminal away from a job that stops, which may keep it from ending cleanly.
        return forking or not process.terminal

    def _stop(self, process: ProcessSample) -> bool:
        self.include(process)
        try:
            signals.send(process.id, SIGSTOP)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def _tell(self, line: str) -> None:
        if self._watchdog and self._watchdog.stdin:
            with contextlib.suppress(BrokenPipeError):
                self._watchdog.stdin.write(f"{line}\n".encode())
