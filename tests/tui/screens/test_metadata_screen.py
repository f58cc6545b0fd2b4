import contextlib

import pytest

from jobtop import config
from jobtop.live import LiveFeed, Scope
from jobtop.sources.linux.procfs import Procfs
from jobtop_tui.ui.screens.metadata import MetadataScreen
from tests.support.metadata import HOUR, Tao, contents, mlflow_run, sacred_run, verdict
from tests.support.scripted import driven


@pytest.fixture
def opened(tmp_path, spawn, write_config):
    """The Metadata screen on a live feed, which is attached to a job that works in `tmp_path`."""

    @contextlib.asynccontextmanager
    async def open_screen(watched=True, **settings):
        write_config(f"[metadata]\npaths = {[str(tmp_path)] * watched}")
        job = Procfs().find(spawn.command("cat", cwd=tmp_path).pid)
        feed = LiveFeed(config.load(interval=0.1, **settings), Scope(attach=job))
        feed.latest = feed.settled(0)
        async with driven(feed, size=(200, 40)) as ui:
            await ui.until(lambda: ui.monitor.snapshot is not feed.latest)
            await ui.app.push_screen(MetadataScreen(feed, feed.latest))
            yield ui

    return open_screen


async def test_a_file_is_shown_with_its_log_then_reset_and_restored(tmp_path, opened):
    record = Tao(tmp_path).logged("[bold]\x1b[31mout of memory\nExecution status: FAIL\n").record
    before = contents(tmp_path)
    async with opened() as ui:
        await ui.wait_for("[bold]?[31mout of memory")
        for keys in (["enter"], ["right", "enter"]):  # Cancel has the focus
            assert contents(tmp_path) == before
            await ui.press("r")
            await ui.wait_for('status: "Running" -> "Error"')
            await ui.press(*keys)
        await ui.wait_for("backup:")
        assert verdict(record) == "finished"
        await ui.press("escape")
        await ui.wait_for("its status is Error")
        await ui.press("u")
        await ui.wait_for("Restore 1")
        await ui.press("right", "enter")
        await ui.wait_for("Close")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("keys", "count", "last"), [([], 2, "unknown"), (["f"], 3, "finished")])
async def test_tagged_files_are_reset_together_but_an_unknown_one_needs_force(
    tmp_path, opened, keys, count, last
):
    paths = [sacred_run(tmp_path / "1"), sacred_run(tmp_path / "2"), mlflow_run(tmp_path, age=HOUR)]
    async with opened() as ui:
        await ui.wait_for("2 stale  1 unknown")
        await ui.press("asterisk", "end", "space", "r")
        await ui.wait_for("left alone unless forced")
        await ui.press(*keys)
        await ui.wait_for(f"Reset {count}")
        await ui.press("right", "enter")
        await ui.wait_for(f"{count} of {count} files written.")
        await ui.wait_for("backup:")
    assert list(map(verdict, paths)) == ["finished", "finished", last]


async def test_a_warning_is_in_sight_however_many_files_there_are(tmp_path, opened):
    for number in range(8):
        Tao(tmp_path / str(number)).logged()
    async with opened() as ui:
        await ui.press("asterisk", "r")
        await ui.wait_for("more lines")
        await ui.wait_for("Jobs that wait for this one will not start.")


async def test_the_cursor_does_not_slip_to_a_neighbour(tmp_path, opened):
    first, _ = sacred_run(tmp_path / "1"), sacred_run(tmp_path / "2")
    async with opened() as ui:
        first.unlink()
        await ui.wait_for("is gone")
        await ui.press("r")
        assert isinstance(ui.app.screen, MetadataScreen)


async def test_read_only_mode_shows_files_and_opens_no_dialog(tmp_path, opened):
    Tao(tmp_path).logged()
    async with opened(read_only=True) as ui:
        await ui.wait_for("CUDA out of memory")
        await ui.press("r")
        await ui.wait_for("changes no file")
        assert isinstance(ui.app.screen, MetadataScreen)


async def test_a_running_jobs_folder_is_suggested_and_a_wrong_path_is_explained(
    tmp_path, opened, monkeypatch
):
    monkeypatch.chdir("/")  # a long path would wrap the message
    sacred_run(tmp_path / "runs/1")
    async with opened(watched=False) as ui:
        await ui.wait_for(f"folder with 1 file: {tmp_path}")
        await ui.press("a", "?", "enter")
        await ui.wait_for("no such file")
        await ui.press("down", "enter")
        await ui.wait_for("1 stale")
