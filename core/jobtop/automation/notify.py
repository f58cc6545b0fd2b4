"""Tells which findings are new, and runs `--on-finding` for each."""

import json
import logging
import queue
import shlex
import shutil
import subprocess
import sys
import threading
from collections import defaultdict

import msgspec

from jobtop.analysis.dedup import Announcement, FindingDeduplicator
from jobtop.errors import BadInputError
from jobtop.masking import mask
from jobtop.snapshot import Snapshot
from jobtop.text import command_line
from jobtop.units import MINUTE

COMMAND_SECONDS = MINUTE  # a command that hangs must not hold up later findings for good

_log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, command: str | None) -> None:
        self._deduplicators: defaultdict[str, FindingDeduplicator] = defaultdict(
            FindingDeduplicator
        )  # by host
        self._inputs: queue.Queue[bytes] = queue.Queue()
        self._command = None if command is None else _parse(command)
        if self._command:
            threading.Thread(target=self._run, args=(self._command,), daemon=True).start()

    def announce(self, snapshot: Snapshot) -> list[Announcement]:
        new = self._deduplicators[snapshot.host].items(snapshot)
        for finding, subjects in new if self._command else ():
            fields = {"host": snapshot.host, "time": snapshot.time, **msgspec.to_builtins(finding)}
            fields["new_subjects"] = subjects
            self._inputs.put(f"{json.dumps(fields)}\n".encode())
        return new

    def finish(self) -> None:
        """Wait for the commands that are due."""
        self._inputs.join()

    def _run(self, command: list[str]) -> None:
        while True:
            try:
                # Its output goes to standard error, since standard output may be a stream of JSON.
                subprocess.run(
                    command, input=self._inputs.get(), stdout=sys.stderr, timeout=COMMAND_SECONDS, check=True
                )
            except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
                error.cmd = command_line(mask(command))  # it often holds a webhook's URL
                _log.warning("--on-finding: %s", error)
            except OSError as error:
                _log.warning("--on-finding: %s", error)
            finally:
                self._inputs.task_done()


def _parse(text: str) -> list[str]:
    try:
        command = shlex.split(text)
    except ValueError as error:
        raise BadInputError(f"--on-finding: {error}") from None
    if not (command and shutil.which(command[0])):
        raise BadInputError(f"--on-finding: {mask(command)[0] if command else text!r} is not a command")
    return command
