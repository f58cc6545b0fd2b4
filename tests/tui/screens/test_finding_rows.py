"""Search, going to a pid, following a process, and scrolling through whole commands."""

from msgspec.structs import replace

from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.search import Search
from tests.support.processes import JOBTOP
from tests.support.scripted import ScriptedFeed, driven, process, snapshot
from tests.support.terminal import Terminal

WORKERS = [process(pid, "worker", ppid=12) for pid in (123, 124)]
NODE = snapshot(process(12, "trainer"), *WORKERS, process(7, "sshd", job="system"))


def view_of(shown):
    return MainView(shown, ScriptedFeed(shown).histories)


def pids_in_rows(view):
    return [row.processes[0].pid for row in view.row_list.rows() if len(row.processes) == 1]


def test_a_search_opens_only_what_hides_its_latest_match_and_wraps_around():
    view = view_of(NODE)
    search = Search(view)
    assert search.find("SSH") == (1, 1)
    assert pids_in_rows(view) == [12, 7]
    for steps, place, pid in ((0, 1, 123), (1, 2, 124), (1, 1, 123), (-1, 2, 124)):
        assert search.find("work", steps) == (place, 2)
        assert view.cursor.key.pid == pid
    assert pids_in_rows(view) == [12, 123, 124]
    search.undo()
    assert pids_in_rows(view) == [12] and view.cursor.item is None


def test_a_search_takes_a_whole_pid_first_and_a_wrapper_last():
    wrapper, python = process(50, "sh", "-c", "python fit.py 51"), process(51, "python", "fit.py", ppid=50)
    view = view_of(snapshot(process(9, "other", "51"), wrapper, python))
    for text in ("fit.py", "51"):
        Search(view).find(text)
        assert view.cursor.key.pid == 51


async def test_typed_text_reaches_no_binding_and_a_miss_leaves_no_target():
    async with driven(NODE, size=(80, 24)) as ui:
        await ui.press("f3", *"work", "f3")
        assert "2 of 2" in ui.text
        await ui.press("enter", "f3", "shift+f3")
        assert "work█   1 of 2" in ui.text
        await ui.press("q", "enter", "k")
        assert "Nothing matches 'workq'" in ui.lines[-1]
        await ui.press(*"1239", "k")
        assert "No process has pid 1239" in ui.lines[-1]
        assert not ui.feed.requests
        await ui.press(*"124", "k")
        await ui.wait_for("SIGTERM to")
        assert ui.feed.requests[0].processes == (WORKERS[1].id,)


def test_a_pid_that_a_filter_hides_is_not_called_missing():
    view = view_of(NODE)
    view.set_view(view.row_list.view._replace(text="sshd"))
    Search(view).find_pid(123)
    assert "filters hide pid 123" in view.cursor.item.reason


async def test_a_followed_process_stays_in_view_until_it_ends():
    async with driven(NODE) as ui:
        await ui.press("f4", *"ssh", "enter", "F", "escape")
        assert "following 7" in ui.text and "sshd" in ui.text and "trainer" in ui.text
        await ui.show(snapshot(process(7, "reused", job="system", start_time=9.0)))
        assert "pid 7 (sshd) has ended" in ui.text and "following" not in ui.text


async def test_every_part_of_a_long_command_can_be_scrolled_to():
    words = [f"--w{n:02}" for n in range(16)]
    long = replace(process(5), command=("/opt/env/bin/python", *words))
    async with driven(snapshot(long), size=(80, 24)) as ui:
        seen = ""
        for _ in range(7):
            await ui.press("right")
            seen += ui.text
        assert all(word in seen for word in ("/opt/env/bin/python", *words))
        await ui.press("circumflex_accent")
        assert "python --w00" in ui.text and "/opt" not in ui.text
        await ui.press("dollar_sign")
        assert ui.line_with("--w15").endswith("--w15")


async def test_the_help_shows_every_key_at_once_at_80_by_24():
    async with driven(NODE, size=(80, 24)) as ui:
        meanings = [
            it.binding.description for it in ui.monitor.active_bindings.values() if it.binding.key_display
        ]
        await ui.press("h")
        assert [it for it in meanings if it not in ui.text and it != "palette"] == []
        assert "Ctrl-P" in ui.text


def test_f3_and_shift_f3_work_as_xterm_sends_them(spawn):
    sleeper = spawn.command("sleep", 600)
    with Terminal(JOBTOP, "--attach", sleeper.pid) as terminal:
        terminal.wait_for(rf"{sleeper.pid} ")
        terminal.type("\x1bORsleep")
        terminal.wait_for("1 of 2")  # its job's row, and its own
        terminal.type("\x1b[1;2R")
        terminal.wait_for("2 of 2")


async def test_scrolling_a_command_leaves_the_cursor_on_its_program_and_off_its_wrapper():
    wrapper, python = process(50, "sh", "-c", "python fit.py"), process(51, "python", "fit.py", ppid=50)
    async with driven(snapshot(wrapper, python)) as ui:
        await ui.press("end", "right")
        assert ui.monitor.main_view.cursor.key.pid == 51
