"""The frame that is drawn before Textual is imported, and how the app takes over from it."""

import functools
import json
import os
import re
import signal
import sys
import termios

import pyte
import pytest

from tests.support.processes import is_alive, wait_until
from tests.support.terminal import ENTER, RIGHT, Terminal

# The real command, which stands still before each module that is named, until it is told to go on.
GATED = """
import logging, os, sys, types
def find_spec(name, *_):
    if name in os.environ["GATES"].split():
        exec(os.read(int(os.environ["GO_ON"]), 1).decode().replace("!", os.environ["AT_GATE"]))
sys.meta_path.insert(0, types.SimpleNamespace(find_spec=find_spec))
{}
from jobtop_tui.cli import main
main()
"""
# One snapshot, and on top of it a word in each style.
EVERY_STYLE = """
from jobtop.live import LiveFeed
from jobtop_tui.drawing import main_view, palette
LiveFeed.snapshots = lambda self: iter(__import__("threading").Event().wait, True)
words = [[("word", f"{a} {b}") for a in ("", *palette.STYLES)] for b in ("", *palette.BACKGROUNDS)]
header = main_view.header
main_view.header = lambda *given: words + header(*given)
"""
STARTED = b"\x1b[?2004h"  # the driver turns on bracketed paste


@pytest.fixture
def sleeper(spawn):
    return spawn.command("sleep", 600)


@pytest.fixture
def gated(sleeper):
    reading, writing = os.pipe()

    def start(*options, env=None, gates="textual", prelude="", at_gate="pass"):
        env = {"GATES": gates, "GO_ON": str(reading), "AT_GATE": at_gate} | (env or {})
        command = sys.executable, "-c", GATED.format(prelude), "--attach", sleeper.pid, *options
        terminal = Terminal(*command, env=env, pass_fds=[reading])
        terminal.go_on = lambda: os.write(writing, b"!")
        return terminal

    yield start
    os.close(reading)
    os.close(writing)


@functools.cache
def roughly(colour):
    """Textual's own arithmetic moves some of a theme's colours by one part in 255."""
    return (
        tuple(part // 8 for part in bytes.fromhex(colour)) if re.fullmatch("[0-9a-f]{6}", colour) else colour
    )


def picture(screen):
    """What each cell looks like. The colour of a blank's text does not show."""
    cells = (screen.buffer[y][x] for y in range(screen.lines) for x in range(screen.columns))
    cells = (it._replace(fg=roughly(it.fg), bg=roughly(it.bg)) for it in cells)
    return [it.bg if it.data == " " and not (it.reverse or it.underscore) else it for it in cells]


@pytest.mark.parametrize(
    ("options", "env", "setup"),
    [
        ([], {}, {}),
        (
            ["--read-only"],
            {"COLORTERM": "truecolor"},
            {"columns": {"THR": True, "USER": False}, "sort": "THR"},
        ),
        (["--ascii"], {"TERM": "xterm"}, {"flat": True}),
        ([], {"NO_COLOR": "1"}, {}),
    ],
    ids=["256", "truecolor", "16", "none"],
)
def test_the_app_takes_over_the_first_frame_and_no_cell_changes(gated, sleeper, home, options, env, setup):
    (home / "state/jobtop").mkdir(parents=True)
    (home / "state/jobtop/screen.json").write_text(json.dumps(setup))
    no_figures = "LiveFeed.figures = lambda self: ()"
    with gated(*options, env=env, prelude=EVERY_STYLE + no_figures) as terminal:
        terminal.wait_for(rf"{sleeper.pid} .*sleep 600")
        wait_until(lambda: terminal.read() and terminal.output.endswith(b"\x1b[0m"))
        first, early = picture(terminal.screen), terminal.output
        terminal.go_on()
        wait_until(lambda: terminal.read() and b"quit" in terminal.output[len(early) :])
        assert terminal.output.count(b"\x1b[?1049h") == 1
        screen = pyte.Screen(100, 30)
        stream = pyte.ByteStream(screen)
        stream.feed(early)
        later = re.sub(rb"\x1b\[(?:>\d*u|\?\d+\$p)", b"", terminal.output[len(early) :])
        for line in re.split(rb"(?=\n)", later):  # so that a blank frame in between would show
            stream.feed(line)
            assert picture(screen) == first


def test_keys_typed_early_arrive_in_order_and_confirm_nothing(gated, sleeper):
    with gated(gates="click textual") as terminal:
        terminal.type("\\sle")
        terminal.type("ep" + ENTER)  # the terminal is still as a shell left it
        terminal.wait_for("sleep")
        terminal.go_on()
        terminal.wait_for(rf"{sleeper.pid} .*sleep 600")
        terminal.type("k" + RIGHT + ENTER + "y")
        terminal.go_on()
        terminal.wait_for("filter: sleep|Kill 1 ")
        terminal.type("\x1b")
        terminal.wait_for(r"(?s)^(?!.*Cancel).*filter: sleep ")
        assert is_alive(sleeper.pid)


@pytest.mark.parametrize(
    ("trigger", "status"),
    [("\x03", 0), ("\x1a", 0), (signal.SIGTSTP, 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129)],
    ids=repr,
)
def test_an_exit_before_the_app_is_up_restores_the_terminal(gated, sleeper, trigger, status):
    with gated() as terminal:
        terminal.wait_for(f"{sleeper.pid} ")
        terminal.type(trigger) if isinstance(trigger, str) else terminal.process.send_signal(trigger)
        terminal.resize(60, 20)
        terminal.go_on()
        if trigger in ("\x1a", signal.SIGTSTP):  # no shell could continue it, so it goes on at once
            wait_until(lambda: terminal.read() and terminal.output.count(STARTED) == 2)
            terminal.type("q")
        assert terminal.wait_for_exit() == status
        assert terminal.is_restored()


def test_an_error_before_the_app_is_up_is_shown_on_a_restored_terminal(gated, sleeper):
    with gated(at_gate="logging.warning('careful'); raise OSError('broken')") as terminal:
        terminal.wait_for(f"{sleeper.pid} ")
        terminal.type("k" + ENTER)
        terminal.go_on()
        assert terminal.wait_for_exit() == 1
        assert re.search(rb"(?s)\x1b\[\?1049l\x1b\[\?25hjobtop: careful\r\n.*broken\r\n", terminal.output)
        assert termios.tcgetattr(terminal.tty) == terminal.modes_before


def test_another_theme_gets_no_frame_in_the_wrong_colours(gated, sleeper, write_config):
    write_config('theme = "textual-light"')
    with gated() as terminal:
        wait_until(lambda: termios.tcgetattr(terminal.tty) != terminal.modes_before)
        terminal.type("q")
        terminal.go_on()
        assert terminal.wait_for_exit() == 0
        assert terminal.is_restored()
        assert b"48;5;233m" not in terminal.output
