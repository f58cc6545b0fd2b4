"""No burst of keys, clicks and resizes ends or hangs any screen. JOBTOP_FUZZ_SEEDS=100-200 tries others."""

import os
import select
import signal
import subprocess
import sys
import time

import pytest

from tests.support.fuzz import ESCAPE, PALETTE, SORT, Fuzz
from tests.support.recordings import record_leak
from tests.support.terminal import DOWN, ENTER, Terminal

REPORT = "\x1b[24~"
FIRST, LAST = map(int, os.environ.get("JOBTOP_FUZZ_SEEDS", "1-1").split("-"))
# From each first screen, the keys that lead to each other screen.
ROUTES = {
    "monitor": {
        "MonitorScreen": [],
        "_Palette": [PALETTE],
        "ChoiceDialog": [SORT],
        "DetailsScreen": [DOWN, ENTER],
        "KillDialog": [DOWN, "k"],
        "GcDialog": [DOWN, "g"],
        "LimitsPage": ["l"],
        "SetupScreen": ["S"],
        "ThreadsPage": [DOWN, "H"],
        "FilesPage": [DOWN, "o"],
        "HelpPage": ["?"],
        "MetadataScreen": ["r"],
        "ResetDialog": ["r", "r"],
        "WatchFolderDialog": ["r", "a"],
    },
    "hosts": {"HostsScreen": [], "RemoteMonitorScreen": [ENTER], "MetadataScreen": [ENTER, "r"]},
    "replay": {"ReplayScreen": [], "_Palette": [PALETTE]},
}


class Fuzzed:
    def __init__(self, terminal):
        self._terminal, self._errors = terminal, terminal.process.stderr.fileno()

    def top_screen(self):
        """The name of the top screen, once the app has read all that was typed."""
        self._terminal.type(REPORT)
        return self.report()

    def report(self):
        deadline = time.monotonic() + 30
        while not select.select([self._errors], [], [], 0.005)[0]:
            assert time.monotonic() < deadline, "it hangs"
            self._terminal.discard()
        output = os.read(self._errors, 1 << 16).decode()
        if not output.startswith("on "):
            pytest.fail(output + self._terminal.process.communicate(timeout=30)[1].decode(), pytrace=False)
        return output.split()[1]

    def go_to(self, screen, first, keys):
        """Open a screen. The rows and their order keep changing, so it may take tries from several rows."""
        self._terminal.resize(100, 30)
        for attempt in range(50):
            self._terminal.type(ESCAPE)
            if self.top_screen() == first:
                self._terminal.type(ESCAPE * 3)  # the filter, the tags and the cursor
                self._terminal.type(DOWN * (attempt % 4))
                for key in keys:
                    self._terminal.type(key)
                    self.top_screen()
                if self.top_screen() == screen:
                    return
        pytest.fail(f"{screen} cannot be reached from {self.top_screen()}")

    def ending(self):
        process = self._terminal.process
        process.send_signal(signal.SIGTERM)
        self._terminal.hang_up()
        errors = process.communicate(timeout=60)[1].decode()
        return process.returncode, errors


@pytest.fixture
def fuzz(pytestconfig, tmp_path):
    def run(kind, seed, rounds, bursts):
        routes, argument = ROUTES[kind], kind
        if kind == "replay":
            record_leak(argument := tmp_path / "job.jobtop")
        command = sys.executable, "-m", "tests.support.fuzzed", argument
        env = {"NO_COLOR": "1"} if seed % 2 else {}
        with Terminal(*command, cwd=pytestconfig.rootpath, env=env, stderr=subprocess.PIPE) as terminal:
            app, events = Fuzzed(terminal), Fuzz(terminal, seed)
            app.report()
            for screen, keys in [*routes.items()] * rounds:
                app.go_to(screen, next(iter(routes)), keys)
                for _ in range(bursts):
                    events.burst()
                    app.top_screen()
            print(f"{events.sent} events")
            events.burst()  # so that it ends in the middle of something
            status, errors = app.ending()
            assert not errors
            assert status in (129, 143, -signal.SIGHUP, -signal.SIGTERM)

    return run


@pytest.mark.parametrize("kind", ROUTES)
def test_bursts_on_every_screen_do_not_stop_it(fuzz, kind):
    fuzz(kind, seed=0, rounds=1, bursts=3)


@pytest.mark.component
@pytest.mark.timeout(600)
@pytest.mark.parametrize("kind", ROUTES)
@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_many_more_bursts_do_not_stop_it(fuzz, kind, seed):
    fuzz(kind, seed, rounds=4, bursts=5)
