"""Chosen columns, the saved setup, the cores, and the lists of threads and open files."""

import contextlib
import json
import threading

import pytest

from jobtop.config import Config
from jobtop.on_request import Core, Figures, Threads, ThreadUse
from jobtop.recording.player import Player
from jobtop.recording.reader import Recording
from jobtop_tui.drawing.cores import CoreMeters
from jobtop_tui.drawing.listings import thread_lines
from jobtop_tui.drawing.optional_columns import cpu_time
from jobtop_tui.drawing.styled_text import text_of, width_of
from jobtop_tui.ui import saved_setup
from jobtop_tui.ui.saved_setup import Setup, SetupFile
from jobtop_tui.ui.screens.replay import ReplayScreen
from tests.support.recordings import record_leak
from tests.support.scripted import ScriptedFeed, driven, driven_screen, process, snapshot

FIRST, SECOND = process(1, "first"), process(2, "second")


class Counting(ScriptedFeed):
    reads = 0

    def figures(self):
        self.reads += 1
        return Figures(FIRST.id, 3, 61, 0, None), Figures(SECOND.id, 40, 0, 0, None)


@pytest.fixture
def file(home):
    (home / "state/jobtop").mkdir(parents=True)
    return home / "state/jobtop/screen.json"


async def test_a_chosen_column_and_order_come_back_and_cost_a_read_only_while_shown(home):
    async with driven(Counting(snapshot(FIRST, SECOND)), size=(80, 24)) as ui:
        await ui.show(snapshot(FIRST, SECOND))
        assert not ui.feed.reads
        await ui.press("f2", "down", "down", "space", "end", *["up"] * 5, "s", "escape")
        await ui.wait_for("THR▾")
    async with driven(Counting(snapshot(FIRST, SECOND)), size=(80, 24)) as ui:
        await ui.wait_for(" 43 ")
        assert "USER" not in ui.text
        assert ui.text.index("40 second") < ui.text.index("3 first")
        await ui.show(snapshot(FIRST, process(2, "reused", start_time=5.0)))
        assert " 40 " not in ui.line_with("reused")
        await ui.press("S", "d", "escape")
        reads = ui.feed.reads
        await ui.show(snapshot(FIRST))
        assert "THR" not in ui.text and ui.feed.reads == reads
    assert not (home / "config").exists()


@pytest.mark.parametrize("content", [b"", b"\xff\xfe{", b"[]", b'{"sort": 3}', b'{"a":' * 9999], ids=range(5))
def test_a_damaged_file_gives_the_defaults_and_is_replaced_by_the_next_choice(file, content):
    file.write_bytes(content)
    setups = SetupFile()
    setup, problem = setups.load()
    assert setup == Setup() and "damaged" in problem
    assert not setups.save(Setup(flat=True))
    assert SetupFile().load() == (Setup(flat=True), "")


async def test_what_a_newer_version_saved_is_passed_over_and_kept(file):
    newer = {"columns": {"WATTS": True, "PID": False, "PPID": True}, "sort": "WATTS", "tabs": [1]}
    file.write_text(json.dumps(newer))
    async with driven(snapshot(FIRST)) as ui:
        assert " PID " in ui.line_with("PPID")
        await ui.press("t")
    assert json.loads(file.read_text()).items() > newer.items()


async def test_a_choice_that_cannot_be_saved_works_and_says_so(file):
    file.mkdir()
    async with driven(snapshot(FIRST)) as ui:
        assert "cannot be read: Is a directory" in ui.text
        await ui.press("N")
        assert "PID▾" in ui.text and "cannot be saved" in ui.text
    assert list(file.parent.iterdir()) == [file]


def test_a_home_that_hangs_is_given_up(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(saved_setup, "_read", release.wait)
    monkeypatch.setattr(saved_setup, "WAIT_SECONDS", 0.01)
    setups = SetupFile()
    assert "does not answer" in setups.load()[1]
    assert "does not answer" in setups.save(Setup())
    release.set()


@pytest.mark.parametrize(("count", "busy"), [(2, "100%"), (16, "100%"), (64, "100"), (256, "█")])
def test_every_core_fits_in_four_lines_at_80_by_24(count, busy):
    meters = CoreMeters()
    meters.update(Core(n, 5, 10) for n in range(count))
    assert "".join(map(text_of, meters.lines(80, 24))).count("?") == count
    meters.update(Core(n, 5 + (n == count - 1), 11) for n in range(count))
    lines = meters.lines(80, 24)
    assert len(lines) <= 4 and max(map(width_of, lines)) <= 80
    assert "".join(map(text_of, lines)).count(busy) == 1 and text_of(lines[-1]).rstrip().endswith(busy)


def test_threads_sort_by_the_cpu_that_they_use_now():
    def threads(clock, *seconds):
        return Threads(
            clock, tuple(ThreadUse(n, 0, f"t{n}", "running", s, 0, "running") for n, s in enumerate(seconds))
        )

    lines = thread_lines(threads(12, 100, 2), threads(10, 100, 1), 80)
    assert [text_of(line).split()[1:5] for line in lines[2:]] == [
        ["t1", "running", "50", "0:02"],
        ["t0", "running", "0.0", "1:40"],
    ]


def test_cpu_time_fits_its_column():
    assert list(map(cpu_time, (59.9, 3599, 11_100, 400_000, 9e7))) == [
        "0:59",
        "59:59",
        "3h05m",
        "4d15h",
        "1041d",
    ]


async def test_a_replay_shows_what_was_recorded_and_names_what_was_not(file, tmp_path):
    file.write_text('{"columns": {"THR": true}, "cores": true}')
    record_leak(tmp_path / "job.jobtop")
    with contextlib.closing(Recording(str(tmp_path / "job.jobtop"))) as recording:
        player = Player(recording, Config())
        async with driven_screen(ReplayScreen(player), (100, 24), player) as ui:
            await ui.wait_for("not of each core")
            await ui.wait_for(" 1 python train")
            await ui.press("o")
            await ui.wait_for("A recording does not hold open files.")


async def test_a_closed_row_adds_up_the_threads_that_it_hides(file):
    file.write_text('{"columns": {"THR": true}}')
    async with driven(Counting(snapshot(FIRST, process(2, "second", ppid=1)))) as ui:
        await ui.press("1", "minus")
        await ui.wait_for("43 ▸ first")
