"""Drivers' replies that were kept in tests/nvml_replies, through the real reader."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from jobtop.sample.gpu import GpuSample
from tests.support.gpus import StandInDriver

ROOT = Path(__file__).parents[3]
KEPT = sorted((ROOT / "tests/nvml_replies").glob("*.json"))
UUID = "GPU-5fd4f087-86f3-7a43-b711-4771313afc50"


def replies(action, file, env=None):
    command = [sys.executable, "-m", "tests.support.nvml_replies", action, file]
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | (env or {}))


def within(kept, read):
    """Whether all that was kept is read again. A later reader may have more fields."""
    if isinstance(kept, dict):
        return all(within(value, read.get(key)) for key, value in kept.items())
    if isinstance(kept, list):
        return len(kept) == len(read) and all(map(within, kept, read))
    return kept == read


@pytest.mark.parametrize("file", KEPT, ids=lambda file: file.stem)
def test_kept_replies_are_read_as_they_were_and_are_plausible(file):
    read = json.loads(replies("replay", file))
    assert within(json.loads(file.read_text())["gpus"], read)
    gpus = msgspec.convert(read, list[GpuSample])
    assert gpus
    for gpu in gpus:
        assert re.fullmatch(r"(GPU|MIG|unknown)-\d+(/\d+)?", gpu.uuid)
        assert (gpu.used or 0) <= (gpu.total or 0)
        assert (gpu.utilization or 0) <= 100
        for use in gpu.processes or ():
            assert use.pid <= 1 << 22
            assert gpu.total is None or (use.memory or 0) <= gpu.total


def test_what_is_recorded_replays_without_the_driver_and_has_no_uuid(tmp_path):
    driver = StandInDriver(tmp_path, f"gpu 0 uuid={UUID} used=3G tx=2M", "proc 0 pid=77 bytes=2G util=40")
    replies("record", file := tmp_path / "kept.json", driver.env)
    (gpu,) = msgspec.json.decode(replies("replay", file), type=list[GpuSample])
    assert (gpu.used, gpu.details.pcie_sent, gpu.processes[0].utilization) == (3 << 30, 2 << 20, 40)
    assert not any(part in file.read_text() for part in (UUID[4:12], UUID[4:12].encode().hex()))
