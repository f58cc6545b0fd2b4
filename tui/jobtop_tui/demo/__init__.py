"""The small real workloads that `jobtop demo` shows."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from jobtop import hooks
from jobtop.config import Config
from jobtop.config.metadata import MetadataConfig
from jobtop.config.values import Duration
from jobtop.errors import BadInputError
from jobtop.live import LiveFeed, Scope
from jobtop.sample.process import ProcessId
from jobtop.sources.linux.procfs import Procfs
from jobtop.units import MIB

WORKLOADS = ("finetune.py", "transcode.py", "serve.py", "train.py")
LIMIT = 384 * MIB  # about where they stand together when the leak reaches its cap, after 4 minutes
ORPHAN_AFTER = Duration(3)  # these workers are known never to go by themselves
# Not the whole environment: a scheduler's tags in it would make one job of them all.
_INHERITED = ("LD_LIBRARY_PATH", "PYTHONHOME", "TMPDIR")


@contextlib.contextmanager
def feed(config: Config) -> Iterator[LiveFeed]:
    """Start the workloads, and show them and their metadata file alone."""
    with _supervisor() as (supervisor, folder):
        findings = replace(config.findings, orphan_after=ORPHAN_AFTER)
        config = replace(config, findings=findings, metadata=MetadataConfig(paths=(folder,)))
        with LiveFeed(config, Scope(attach=supervisor, limit=LIMIT)) as live:
            yield live


@contextlib.contextmanager
def _supervisor() -> Iterator[tuple[ProcessId, str]]:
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
            yield Procfs().find(supervisor.pid), folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)  # the supervisor cannot if it got SIGKILL
