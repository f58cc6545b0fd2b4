"""Runs a program for a target as the target's user, since the target may have chosen that program."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any

from jobtop.actions.inject.target_process import TargetProcess
from jobtop.errors import RefusedError
from jobtop.sources.linux.credentials import read_credentials


def check_user(proc: TargetProcess) -> None:
    """Refuse where a helper would have more rights than the target has."""
    theirs = proc.credentials
    if theirs.set_id:
        raise RefusedError(f"{proc} runs with more than one user or group id, so no helper may act for it")
    if os.geteuid() not in (0, theirs.uid):
        raise PermissionError(proc.pid)
    if theirs.uid == 0 and read_credentials(proc.procfs, os.getpid()).capabilities & ~theirs.capabilities:
        raise RefusedError(f"{proc} is root with fewer rights than jobtop; run jobtop where it runs")


class Helper:
    def __init__(self, proc: TargetProcess, command: Sequence[str]) -> None:
        theirs = proc.credentials
        identity: dict[str, Any] = {}
        if os.geteuid() == 0 and theirs.uid != 0:
            identity = {"user": theirs.uid, "group": theirs.gid, "extra_groups": theirs.groups}
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        proc.check_alive()
        try:
            # None of jobtop's environment, folder or terminal is any business of the target's.
            self._process = subprocess.Popen(
                command,
                env={},
                cwd="/",
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                **identity,
            )
        except OSError as error:
            self._output.close()
            raise RefusedError(f"{command[0]} cannot be run for {proc}: {error.strerror}") from None

    def status(self) -> int | None:
        return self._process.poll()

    def last_error(self) -> str:
        """The last line that it wrote, stack traces aside."""
        lines = os.pread(self._output.fileno(), 8192, 0).decode(errors="replace").splitlines()
        return next((line for line in reversed(lines) if line[:1].strip()), "it gave no reason")[:200]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._output.close()
