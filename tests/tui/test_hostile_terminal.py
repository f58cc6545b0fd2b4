"""The screen on a connection that stalls, under job control, and when jobtop itself fails."""

import re
import signal
import subprocess
import sys
import termios

import psutil
import pytest

from tests.support.processes import JOBTOP, is_alive, wait_until
from tests.support.terminal import Terminal

SCRIPTED = """
import os, sys
from jobtop_tui import cli
from jobtop_tui.cli import launch
from jobtop_tui.ui import terminal
from tests.support.scripted import MonitorScreen, ScriptedFeed, process, snapshot
feed = ScriptedFeed(snapshot(process(101)))
{}
launch.show = lambda options: launch.run_screen(lambda: MonitorScreen(feed, feed.latest), options)
cli.main()
"""
# Each frame renames one more process, and there are more frames than Textual's queue holds.
FLICKERING = """
terminal.FLUSH_TIMEOUT = 0.1
frames = iter(range(1, 42))
class MonitorScreen(MonitorScreen):
    def show(self, shown):
        super().show(shown)
        self.call_after_refresh(go_on)
def go_on():
    if not (frame := next(frames, 0)):
        return os.write(2, b"drawn\\n")
    named = (process(pid, f"new{pid}" if pid <= frame else f"old{pid}") for pid in range(1, 41))
    feed.put(snapshot(*named, host=f"frame{frame}x"))
go_on()
"""


@pytest.fixture
def scripted(pytestconfig):
    def start(code, **options):
        return Terminal(sys.executable, "-c", SCRIPTED.format(code), cwd=pytestconfig.rootpath, **options)

    return start


@pytest.fixture
def stalled(scripted):
    """A running app whose terminal has taken nothing while 41 frames were drawn."""
    with scripted(FLICKERING, size=(100, 50), stderr=subprocess.PIPE) as terminal, terminal.process.stderr:
        termios.tcflow(terminal.tty, termios.TCOOFF)
        assert terminal.process.stderr.readline() == b"drawn\n"
        yield terminal


def test_a_connection_that_stalled_gets_the_latest_picture_and_no_backlog_and_keys_work_meanwhile(stalled):
    termios.tcflow(stalled.tty, termios.TCOON)
    stalled.wait_for(r"(?s)frame41x.*new1 .*new40 .*quit")
    assert len(set(re.findall(r"new\d+", stalled.read()))) == 40
    assert len(set(re.findall(rb"frame\d+x", stalled.output))) <= 3
    termios.tcflow(stalled.tty, termios.TCOOFF)
    stalled.type("q")
    wait_until(lambda: termios.tcgetattr(stalled.tty) == stalled.modes_before)
    termios.tcflow(stalled.tty, termios.TCOON)
    assert (stalled.wait_for_exit(), stalled.is_restored()) == (0, True)


CAUGHT_UP_MEANWHILE = """
import itertools
answers = itertools.cycle([True, False])
terminal.TerminalDriver.is_behind = property(lambda _: next(answers))
async def at_once(_): pass
terminal.TerminalDriver.catch_up = at_once
"""


def test_a_connection_may_catch_up_just_after_it_was_seen_to_be_behind(scripted):
    with scripted(CAUGHT_UP_MEANWHILE) as terminal:
        terminal.wait_for("quit")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0


def test_a_signal_ends_it_though_the_connection_takes_nothing(stalled):
    stalled.process.terminate()
    assert stalled.process.wait(30) == 143
    assert termios.tcgetattr(stalled.tty) == stalled.modes_before


def test_ctrl_z_gives_a_prompt_even_below_a_wrapper_and_fg_and_kill_work(spawn):
    sleeper = spawn.command("sleep", 600)

    def type_and_wait(keys, pattern):
        terminal.read()
        terminal.screen.reset()
        terminal.type(keys)
        terminal.wait_for(pattern)

    with Terminal("sh", "-i", env={"PS1": "ready>", "ENV": ""}) as terminal:
        type_and_wait(f"sh -c '\"$0\" -p {sleeper.pid}; exit' '{JOBTOP}'\n", "sleep 600")
        wrapper, jobtop, *_ = psutil.Process(terminal.process.pid).children(recursive=True)
        type_and_wait("\x1a", "ready>")
        type_and_wait("fg\n", r"(?s)sleep 600.*quit")
        type_and_wait("\x1a", "ready>")
        assert terminal.is_restored()
        terminal.type(f"kill -TERM -{wrapper.pid}; kill -CONT -{wrapper.pid}\n")  # as bash's `kill %1` does
        wait_until(lambda: not is_alive(jobtop.pid))


@pytest.mark.parametrize("trigger", ["\x1a", signal.SIGCONT], ids=["ctrl-z with no shell", "stray SIGCONT"])
def test_it_goes_on_where_nothing_stopped_it_or_nothing_could_continue_it(scripted, trigger):
    with scripted("") as terminal:
        terminal.wait_for("quit")
        terminal.screen.reset()
        terminal.type(trigger) if isinstance(trigger, str) else terminal.process.send_signal(trigger)
        terminal.wait_for("quit")
        terminal.type("q")
        assert (terminal.wait_for_exit(), terminal.is_restored()) == (0, True)


def test_a_crash_restores_the_terminal_and_shows_no_variable(scripted):
    failing = "def snapshots(secret='hunter' + '2'): raise ValueError('boom')\nfeed.snapshots = snapshots"
    with scripted(failing) as terminal:
        assert (terminal.wait_for_exit(), terminal.is_restored()) == (1, True)
        assert re.search(rb"ValueError.*boom.*\r\n$", terminal.output)
        assert b"hunter2" not in terminal.output


OUT_OF_TASKS = """
import threading
start = threading.Thread.start
def start_one(thread):
    if threading.active_count() > 1:
        raise RuntimeError("can't start new thread")
    start(thread)
threading.Thread.start = start_one
"""


def test_out_of_tasks_it_restores_the_terminal_and_names_what_still_works(scripted):
    with scripted(OUT_OF_TASKS) as terminal:
        assert (terminal.wait_for_exit(), terminal.is_restored()) == (3, True)
        assert re.search(rb"jobtop: .* out of tasks; .*`jobtop kill`.*\r\n$", terminal.output)
