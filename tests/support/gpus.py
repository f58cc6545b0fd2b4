"""Runs anything on the stand-in NVIDIA driver. tests/rigs/README.md gives the lines of its state.

driver = StandInDriver(tmp_path, "gpu 0 total=80G used=1G")
run_jobtop("snapshot", env=driver.env)   # or driver.install(monkeypatch), for this process
driver.set("gpu 0 total=80G used=2G", f"proc 0 pid={pid} bytes=1G")
"""

import contextlib
import os
import subprocess

from jobtop.sources.gpu.nvml import Nvml
from tests.support.needs import RIGS, needs_program
from tests.support.processes import wait_until


class StandInDriver:
    def __init__(self, folder, *lines, version=None):
        needs_program("gcc")
        self.file = folder / "gpus.txt"
        self.set(*lines)
        shown = subprocess.check_output(
            [RIGS / "with-fake-nvml", self.file, "printenv", "LD_LIBRARY_PATH"],
            env=os.environ | {"FAKE_NVML_VERSION": str(version or "")},
            text=True,
        )
        self.env = {"LD_LIBRARY_PATH": shown.strip(), "FAKE_NVML_STATE": str(self.file)}

    def set(self, *lines):
        """Replace the whole state at once."""
        draft = self.file.with_suffix(".new")
        draft.write_text("\n".join(lines) + "\n")
        draft.replace(self.file)

    def install(self, monkeypatch):
        """Make it the driver of every feed and program that this test starts from now on."""
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        return self


class _Watched(Nvml):
    def until(self, condition):
        """The first reading that meets the condition."""
        return wait_until(lambda: condition(reading := self.reading()) and reading)


def watching(interval=0.05):
    return contextlib.closing(_Watched(interval))
