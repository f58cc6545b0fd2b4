"""Real memory limits, as children of the test's own cgroup (v1; the virtual machine covers v2)."""

import os
import uuid
from pathlib import Path

from tests.support.needs import needs
from tests.support.processes import wait_until

MOUNT = Path("/sys/fs/cgroup/memory")


class Cgroup:
    def __init__(self, limit=None, parent=None, name=None):
        base = parent.folder if parent else _own_folder()
        self.folder = base / (name or f"jobtop-test-{uuid.uuid4().hex[:8]}")
        self.folder.mkdir()
        self.path = f"/{self.folder.relative_to(MOUNT)}"
        (self.folder / "memory.swappiness").write_text("0")
        if limit:
            (self.folder / "memory.limit_in_bytes").write_text(str(limit))

    def enter(self):
        """Move the calling process in; for `preexec_fn`."""
        (self.folder / "cgroup.procs").write_text("0")

    def remove(self):
        wait_until(lambda: not (self.folder / "cgroup.procs").read_text())
        self.folder.rmdir()


def _own_folder():
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next((MOUNT / path.lstrip("/") for _, names, path in lines if "memory" in names.split(",")), None)
    needs(own and os.access(own, os.W_OK), "a cgroup v1 memory controller that it may write to")
    return own
