"""What every picture needs: namespaces, a cgroup and settings of its own, and nothing of this machine."""

import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.cgroups import Cgroup
from tests.support.processes import wait_until

HERE = Path(__file__).parent
NAMESPACES = ("unshare", "--pid", "--fork", "--mount-proc", "--uts", "--cgroup", "--kill-child")
PRIVATE = (str(HERE.parent), sys.base_prefix, str(Path.home()), "/tmp/")


@contextmanager
def own_cgroup():
    """The start of a command that runs in a new cgroup, which goes at the end with all that it holds."""
    cgroup = Cgroup()
    try:
        yield "sh", "-c", f'echo 0 > {cgroup.folder}/cgroup.procs && exec "$@"', "sh"
    finally:
        for inner in filter(Path.is_dir, cgroup.folder.iterdir()):
            wait_until(lambda inner=inner: not (inner / "cgroup.procs").read_text())
            inner.rmdir()
        cgroup.remove()


def settings(folder):
    return {"XDG_CONFIG_HOME": folder, "XDG_STATE_HOME": folder, "COLORTERM": "truecolor"}


def watch(terminal, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        terminal.read(0.1)


def check(terminal):
    """Wait until the screen is fit to be shown."""
    # The host's memory is real, so other work on it can raise a finding of its own for a while.
    wait_until(lambda: not re.search(r"! RAM|RAM .{0,20}OOM", terminal.read(0.15)), seconds=90)
    text = terminal.read(0.15)
    assert not any(path in text for path in PRIVATE), text
