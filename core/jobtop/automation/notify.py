"""Tells which findings are new, and runs `--on-finding` for each."""

import contextlib
import functools
import json
import logging
import os
import queue
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections import defaultdict, deque

import msgspec

from jobtop.analysis.dedup import Announcement, FindingDeduplicator
from jobtop.errors import BadInputError
from jobtop.masking import mask
from jobtop.snapshot import Snapshot
from jobtop.sources import commands
from jobtop.text import command_line
from jobtop.units import MINUTE

COMMAND_SECONDS = MINUTE  # a command that hangs must not hold up later findings for good
FINISH_SECONDS = 10.0  # for which the last commands may hold up the end of a job or a recorder
QUIT_SECONDS = 2.0  # the same for the screen, where a person waits
MAX_SESSIONS = 64

_log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, command: str | None, *, quiet: bool = False) -> None:
        """With `quiet`, the command's output is dropped, as it must be behind the screen."""
        self.sessions: deque[int] = deque(maxlen=MAX_SESSIONS)  # of the latest commands, each its own
        self._by_host: defaultdict[str, FindingDeduplicator] = defaultdict(FindingDeduplicator)
        self._inputs: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._command = _parse(command) if command else []
        self._quiet = quiet
        self._thread: threading.Thread | None = None
        self._running: subprocess.Popen[bytes] | None = None
        self._given_up = False

    def announce(self, snapshot: Snapshot) -> list[Announcement]:
        """Return the new findings, and queue the command for each. It never blocks."""
        new = self._by_host[snapshot.host].items(snapshot)
        for finding, subjects in new if self._command else ():
            fields = {"host": snapshot.host, "time": snapshot.time, **msgspec.to_builtins(finding)}
            fields["new_subjects"] = subjects
            self._inputs.put(f"{json.dumps(fields)}\n".encode())
        if not self._thread and not self._inputs.empty():
            with contextlib.suppress(RuntimeError):  # no thread can start now; the next tick tries again
                thread = threading.Thread(target=self._work, name="on-finding", daemon=True)
                thread.start()
                self._thread = thread
        return new

    def finish(self, seconds: float | None = None) -> None:
        """Wait for the commands that are due, for at most this long, and end one that still runs.

        Left alone, it would hold the job's log open, and whatever reads that would wait with it.
        """
        if not self._thread:
            return
        self._inputs.put(None)
        self._thread.join(seconds)
        self._given_up = True
        if (child := self._running) and child.returncode is None:
            commands.end(child)
            _log.warning("--on-finding: the command had not finished when jobtop did, and was killed")

    def _work(self) -> None:
        while (data := self._inputs.get()) and not self._given_up:
            try:
                self._run(data)
            except (subprocess.SubprocessError, OSError) as error:
                _log.warning("--on-finding: %s", error)

    def _run(self, data: bytes) -> None:
        shown = command_line(mask(self._command))  # it often holds a webhook's URL
        # Its output goes to standard error, since standard output may be a stream of JSON.
        output = subprocess.DEVNULL if self._quiet else sys.stderr
        # `jobtop run` blocks every signal, and a child would inherit that.
        unblock = functools.partial(signal.pthread_sigmask, signal.SIG_SETMASK, ())
        with subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=unblock,  # noqa: PLW1509 (one system call, which takes no lock)
        ) as child:
            self._running = child
            self.sessions.append(child.pid)
            try:
                child.communicate(data, COMMAND_SECONDS)
            except subprocess.TimeoutExpired:
                commands.end(child)
                raise subprocess.TimeoutExpired(shown, COMMAND_SECONDS) from None
        if child.returncode and not self._given_up:
            raise subprocess.CalledProcessError(child.returncode, shown)


def _parse(text: str) -> list[str]:
    try:
        command = shlex.split(text)
    except ValueError as error:
        raise BadInputError(f"--on-finding: {error}") from None
    if command:
        command[0] = os.path.expanduser(command[0])  # no shell has done so in a config file
    if not (command and shutil.which(command[0])):
        raise BadInputError(f"--on-finding: {mask(command)[0] if command else text!r} is not a command")
    return command
