"""The small real workloads that `jobtop demo` shows."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jobtop import hooks
from jobtop.errors import BadInputError
from jobtop.sample import ProcessId
from jobtop.sources.procfs import Procfs
from jobtop.units import MIB

WORKLOADS = ("finetune.py", "transcode.py", "serve.py", "train.py")
LIMIT = 384 * MIB  # about where they stand together when the leak reaches its cap, after 4 minutes
# Not the whole environment: a scheduler's tags in it would make one job of them all.
_INHERITED = ("LD_LIBRARY_PATH", "PYTHONHOME", "TMPDIR")


class Demo(NamedTuple):
    supervisor: ProcessId
    folder: str  # holds the stale metadata file


@contextlib.contextmanager
def running() -> Iterator[Demo]:
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
        "PATH": os.path.dirname(sys.executable),
        "PYTHONPATH": str(hooks.FILES["python"].parent),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    with subprocess.Popen(
        [os.path.basename(sys.executable), "-I", "supervisor.py", *WORKLOADS],
        executable=sys.executable,
        cwd=Path(__file__).parent,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # what ends jobtop's process group must not end it before it has tidied
    ) as supervisor:
        folder = os.fsdecode(supervisor.stdout.read() if supervisor.stdout else b"")
        if not folder:
            raise BadInputError(
                "the demo could not start: it needs to fork, and a temporary folder to write in"
            )
        try:
            yield Demo(Procfs().find(supervisor.pid), folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)  # the supervisor cannot if it got SIGKILL
