"""The GC and reset dialogs of an opened host, with a real remote jobtop."""

import contextlib
import os
import signal

import pytest

from jobtop.config import Config
from jobtop_tui.ui.app import JobtopApp
from jobtop_tui.ui.screens.hosts import HostsScreen
from tests.support.collecting import HOOKED, start_garbage
from tests.support.hosts import FakeTransport
from tests.support.metadata import DAY, NO_PID, write
from tests.support.scripted import Driven


@contextlib.asynccontextmanager
async def opened(folder, name, pid, **start):
    with FakeTransport(folder).connected(name, attach=(pid, None), **start) as host:
        host.want("summaries")
        async with JobtopApp(HostsScreen([host], None, Config())).run_test(size=(80, 24)) as pilot:
            ui = Driven(pilot, None, None)
            await ui.press("enter")
            await ui.wait_for(f"{pid} ")
            yield ui


async def test_gc_names_its_host_and_auto_gc_says_when_it_ends(spawn, tmp_path):
    job = start_garbage(spawn, "working", env=HOOKED)
    async with opened(tmp_path, "gpu-07", job.pid) as ui:
        await ui.press("end", "g")
        await ui.wait_for("auto-GC off")
        assert "on gpu-07" in ui.line_with("╰")
        await ui.press("a")
        await ui.wait_for("until you leave this host")
        await ui.press("right", "enter")
        await ui.wait_for("freed 10")
        await ui.press("escape", "escape")
        await ui.until(lambda: any("Auto-GC on gpu-07 is off" in it for it in ui.notifications))


@pytest.fixture
def stale(tmp_path):
    return write(tmp_path / "runs/train.pid", f"{NO_PID}\n", age=DAY)


async def test_a_reset_names_its_host_and_can_be_undone(spawn, tmp_path, stale):
    pid = spawn.command("sleep", "120").pid
    async with opened(tmp_path, "gpu-07", pid, metadata=(str(stale.parent),)) as ui:
        await ui.press("r")
        await ui.wait_for("train.pid")
        await ui.press("r")
        await ui.wait_for("is moved aside")
        assert "on gpu-07" in ui.line_with("╰")
        await ui.press("f", "right", "enter")  # only where all processes are visible is it plainly stale
        await ui.wait_for("backup: ")
        assert not stale.exists()
        await ui.press("escape", "u")
        await ui.wait_for("Restore 1")
        await ui.press("right", "enter")
        await ui.until(stale.exists)


@pytest.mark.parametrize(("key", "title"), [("r", "Metadata on gpu-07"), ("l", "Limits")])
async def test_a_screen_opened_over_a_remote_monitor_marks_old_data(spawn, tmp_path, key, title):
    async with opened(tmp_path, "gpu-07", spawn.command("sleep", "120").pid) as ui:
        await ui.press(key)
        await ui.wait_for(title)
        transport = FakeTransport(tmp_path)
        transport.set_down("gpu-07", True)
        os.kill(*transport.pids("gpu-07"), signal.SIGKILL)
        await ui.wait_for("s OLD")


async def test_threads_open_files_cores_and_optional_columns_come_from_the_host(spawn, tmp_path):
    job = start_garbage(spawn, "working", env=HOOKED)
    os.setpriority(os.PRIO_PROCESS, job.pid, 19)
    async with opened(tmp_path, "gpu-07", job.pid) as ui:
        await ui.press("end", "H")
        await ui.wait_for("WAITS FOR")
        await ui.press("escape", "o")
        await ui.wait_for("1 w    pipe")
        await ui.press("escape", "number_sign", "f6", "n", "enter")
        await ui.wait_for(" 19 python")
        await ui.until(lambda: " 0 ━" in ui.text or " 0 ·" in ui.text or " cpu " in "".join(ui.lines[1:]))
