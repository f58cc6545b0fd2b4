"""Opens the screen for bare `jobtop`. The first frame is drawn before Textual is imported."""

import atexit
import gc
import os
import signal
import sys
import termios
from collections.abc import Callable
from typing import TYPE_CHECKING

from jobtop_tui.cli.options import Options

if TYPE_CHECKING:
    from jobtop.live import LiveFeed
    from jobtop_tui.ui.early_terminal import EarlyTerminal
    from jobtop_tui.ui.screens.hosts import HostsScreen
    from jobtop_tui.ui.screens.monitor import MonitorScreen


GC_THRESHOLD = 10_000  # a tick makes thousands of objects, and reference counts free nearly all of them


def show(options: Options) -> int:
    """Show this machine, and return the exit status."""
    if has_terminal():
        gc.disable()  # until `run_screen` has started
    with options.feed() as feed:
        if feed.config.on_finding and (has_terminal() or options.on_finding):
            from jobtop.automation.notify import FINISH_SECONDS, QUIT_SECONDS, Notifier

            notifier = Notifier(feed.config.on_finding, quiet=has_terminal())
            feed.subscribe(lambda _, snapshot: notifier.announce(snapshot))
            atexit.register(notifier.finish, QUIT_SECONDS if has_terminal() else FINISH_SECONDS)
        return open_screen(feed, options)


def open_screen(feed: "LiveFeed", options: Options) -> int:
    """Open the live screen, or print one snapshot as text where there is no terminal for it."""
    if not has_terminal():
        from jobtop_tui.cli.plain import print_snapshot

        print_snapshot(feed.settled(), options.wants_ascii)
        return 0

    from jobtop_tui.ui.early_terminal import EarlyTerminal
    from jobtop_tui.ui.first_frame import first_frame

    def monitor() -> "MonitorScreen":
        from jobtop_tui.ui.screens.monitor import MonitorScreen

        return MonitorScreen(feed, snapshot)

    try:
        termios.tcdrain(sys.stdin)  # in the background, this stops jobtop until `fg`
        snapshot = feed.tick()
        frame = first_frame(snapshot, feed.histories, feed.config.theme, options.wants_ascii)
        termios.tcdrain(sys.stdin)  # Ctrl-Z and `bg` may have come meanwhile
        terminal = EarlyTerminal()
    except termios.error:  # the terminal has gone
        return 128 + signal.SIGHUP
    with terminal.held():
        if frame:
            terminal.draw(frame)
        return run_screen(monitor, options, terminal)


def run_screen(
    make_screen: "Callable[[], MonitorScreen | HostsScreen]",
    options: Options,
    terminal: "EarlyTerminal | None" = None,
) -> int:
    """Run the app on any first screen, and return the exit status."""
    gc.disable()  # starting makes little garbage, and what it leaves need never be looked at again
    try:
        _import_asyncio_without_ssl()
        from jobtop_tui.ui.app import JobtopApp

        app = JobtopApp(make_screen(), theme=options.config().theme, ascii=options.wants_ascii)
    finally:
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD)
        gc.enable()
    return app.run_on_terminal(terminal)


def _import_asyncio_without_ssl() -> None:
    """The screen makes no connection, and OpenSSL, which asyncio can do without, would take 4 MiB."""
    if "ssl" not in sys.modules:
        sys.modules["ssl"] = None  # type: ignore[assignment]
        try:
            import asyncio  # noqa: F401
        finally:
            del sys.modules["ssl"]


def has_terminal() -> bool:
    streams = sys.stdin, sys.stdout
    return all(stream and stream.isatty() for stream in streams) and os.environ.get("TERM") != "dumb"
