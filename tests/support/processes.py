"""Starts, watches and ends the real processes that tests use."""

import contextlib
import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

WORKLOADS = Path(__file__).parents[1] / "workloads"
JOBTOP = str(Path(sys.executable).with_name("jobtop"))


def wait_until(condition, seconds=30, every=0.02):
    """Return the condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(every)
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def run_jobtop(*args, env=None, **options):
    """The installed command, with no terminal."""
    return subprocess.run(
        [JOBTOP, *map(str, args)],
        env=os.environ | (env or {}),
        **{"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 90} | options,
        check=False,
    )


class Spawner:
    """Starts programs, each in its own session, and later kills all that descends from them."""

    def __init__(self):
        self._mark = uuid.uuid4().hex
        self._started = []

    def __call__(self, workload, *args, **options):
        """Start `tests/workloads/WORKLOAD.py`, and wait for the line that it prints when it is ready."""
        process = self.command(sys.executable, WORKLOADS / f"{workload}.py", *args, **options)
        process.ready = process.stdout.readline().strip()
        assert process.ready, f"{workload} ended before it was ready"
        return process

    def command(self, *command, env=None, **options):
        defaults = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "text": True,
            "start_new_session": True,
        }
        env = os.environ | (env or {}) | {"JOBTOP_TEST_MARK": self._mark}
        self._started.append(subprocess.Popen(list(map(str, command)), env=env, **defaults | options))
        return self._started[-1]

    def close(self):
        for process in self._started:
            process.kill()
        while self._started and (left := self._marked()):
            for process in left:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            time.sleep(0.01)
        for process in self._started:
            with contextlib.suppress(BrokenPipeError), process:
                pass

    def _marked(self):
        """Descendants that left their parent and session still carry this spawner's random mark."""
        found = []
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                process = psutil.Process(pid)
                if self._mark.encode() in Path(f"/proc/{pid}/environ").read_bytes():
                    found.append(process)
        return found
