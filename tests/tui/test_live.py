"""The installed command, in a real pseudo-terminal."""

import random
import re
import signal
import subprocess
import sys
import termios

import pytest

from tests.support.processes import JOBTOP, is_alive, run_jobtop
from tests.support.terminal import ENTER, RIGHT, Terminal


@pytest.fixture
def sleeper(spawn):
    return spawn.command("sleep", 600)


def opened(process, *options, **settings):
    terminal = Terminal(JOBTOP, "--attach", process.pid, *options, **settings)
    terminal.wait_for(rf"{process.pid} ")
    return terminal


def test_an_operator_sees_a_leak_and_when_it_will_die_and_kills_it(spawn):
    leak = spawn("leak", 5)
    with opened(leak, "--limit", "600M", "--interval", 0.25) as terminal:
        terminal.wait_for(rf"{leak.pid} .* ~\d+[ms] ", seconds=90)
        terminal.type("k")
        terminal.wait_for("Kill 1 ")
        terminal.type(RIGHT + ENTER)
        terminal.wait_for("1 process ended")
        assert not is_alive(leak.pid)


@pytest.mark.parametrize(
    ("trigger", "status"),
    [("q", 0), ("\x03", 0), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGUSR1, 138)],
    ids=repr,
)
def test_the_terminal_is_restored_after_any_exit(sleeper, trigger, status):
    with opened(sleeper) as terminal:
        assert termios.tcgetattr(terminal.tty) != terminal.modes_before
        terminal.type(trigger) if isinstance(trigger, str) else terminal.process.send_signal(trigger)
        assert terminal.wait_for_exit() == status
        assert terminal.is_restored()


def test_it_exits_when_the_terminal_goes_away_with_no_sighup(sleeper):
    with opened(sleeper, "--interval", 0.05, controlling=False) as terminal:
        terminal.hang_up()
        assert terminal.process.wait(30) == 129


def test_stray_bytes_and_odd_sizes_do_not_stop_it(sleeper):
    noise = random.Random(1)
    stray = bytes(noise.choice([*range(0x80, 0x100), *b"\x1b\x1b[[;<0129~"]) for _ in range(600))
    with opened(sleeper, "--read-only") as terminal:
        for size in ((1, 1), (300, 3), (100, 30)):
            terminal.resize(*size)
            terminal.read(0.1)
        terminal.type(stray + b"\x1b[<0;9;9M\x1b[<999;0;0m\x1b[999999999999u")
        terminal.read(0.5)
        terminal.type("?")
        terminal.wait_for("Columns|more lines")


@pytest.mark.parametrize(("options", "env"), [(["--ascii"], {}), ([], {"LC_ALL": "C"}), ([], {"LANG": "C"})])
def test_only_ascii_is_sent_when_asked_for_or_when_the_locale_is_not_utf8(sleeper, options, env):
    with opened(sleeper, *options, env=env) as terminal:
        terminal.type("k")
        terminal.wait_for("Cancel")
        assert terminal.output.isascii()


@pytest.mark.parametrize(
    ("env", "forbidden"), [({"NO_COLOR": "1"}, r"[34][0-8]|(9|10)[0-7]"), ({"TERM": "xterm"}, "[34]8")]
)
def test_it_uses_no_more_colours_than_it_may_and_the_cursor_still_shows(sleeper, env, forbidden):
    with opened(sleeper, env=env) as terminal:
        terminal.type(" ")
        terminal.wait_for("1 tagged")
        codes = {
            code
            for sgr in re.findall(r"\x1b\[([\d;]*)m", terminal.output.decode())
            for code in sgr.split(";")
        }
        assert not [code for code in codes if re.fullmatch(forbidden, code)]
        y = next(y for y, line in enumerate(terminal.screen.display) if f"{sleeper.pid} " in line)
        assert terminal.screen.buffer[y][3].reverse


def test_a_name_cannot_retitle_the_terminal_and_standard_error_may_be_a_file(spawn):
    named = spawn.command(sys.executable, "-c", "input()", "\x1b]0;owned\x07")
    with opened(named, stderr=subprocess.DEVNULL) as terminal:
        terminal.wait_for("owned")
        assert b"\x1b]0" not in terminal.output


BLOCKED = """
import sys, threading
from jobtop_tui.cli.launch import run_screen
from jobtop_tui.cli.options import Options
from tests.support.scripted import MonitorScreen, ScriptedFeed, process, snapshot
feed = ScriptedFeed(snapshot(process(101)))
feed.plan = feed.details = lambda _: threading.Event().wait()
sys.exit(run_screen(lambda: MonitorScreen(feed, feed.latest), Options()))
"""


def test_quitting_never_waits_for_a_blocked_feed(pytestconfig):
    with Terminal(sys.executable, "-c", BLOCKED, cwd=pytestconfig.rootpath) as terminal:
        for shown, keys in (("101", ENTER), ("job train", "k"), ("Finding the targets", "\x03")):
            terminal.wait_for(shown)
            terminal.type(keys)
        assert terminal.wait_for_exit() == 0


def test_with_no_terminal_it_prints_a_snapshot_and_never_imports_textual(sleeper):
    result = run_jobtop("--attach", sleeper.pid, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0
    assert re.search(rf"{sleeper.pid} .* sleep 600", result.stdout)
    assert "jobtop_tui.cli.plain" in result.stderr and "textual" not in result.stderr


def test_a_dumb_terminal_gets_text(sleeper):
    with opened(sleeper, env={"TERM": "dumb"}) as terminal:
        assert terminal.wait_for_exit() == 0
        assert b"\x1b" not in terminal.output


def test_an_unknown_theme_is_named_with_the_known_ones(sleeper, write_config):
    write_config('theme = "neon"')
    with Terminal(JOBTOP, "--attach", sleeper.pid) as terminal:
        assert terminal.wait_for_exit() == 2
        assert re.fullmatch(rb"jobtop: there is no theme 'neon'; choose from .*nord.*\r\n", terminal.output)
