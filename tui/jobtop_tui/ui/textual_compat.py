"""Every private Textual name that jobtop uses or overrides, each with the fault that it works around.

These pin jobtop to one minor version of Textual. `tests/tui/test_textual_compat.py` keeps them in this file.
"""

from collections.abc import Iterable
from threading import Thread
from typing import Protocol

from rich.console import RenderableType
from textual._compositor import ChopsUpdate
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.driver import Driver
from textual.drivers.linux_driver import LinuxDriver
from textual.geometry import Region
from textual.screen import Screen
from textual.widgets import OptionList
from textual.worker import WorkerFailed


class Output(Protocol):
    def write(self, text: str) -> None: ...

    def flush(self) -> None: ...


def input_parser() -> XTermParser:
    """A parser of terminal input, for an input thread of our own.

    Textual's thread dies of bytes that are not UTF-8, and does not notice that the terminal has gone.
    """
    return XTermParser()


class CompatDriver(LinuxDriver):
    def set_output(self, output: Output) -> None:
        """Draw on `output`. Textual draws on standard error, which `2>log` takes away."""
        self._file = output  # type: ignore[assignment]

    def unbound_write_queue(self) -> None:
        """Let writes queue without limit. Textual blocks after 30, which holds up keys and signals."""
        if self._writer_thread:
            self._writer_thread._queue.maxsize = 0

    def stop_writer(self) -> Thread | None:
        """Ask the writer thread to finish, and return it if it was running.

        Textual's `close` also waits for it, which takes forever on a dead connection.
        """
        writer = self._writer_thread
        if not (writer and writer.is_alive()):
            return None
        writer._queue.put(None)
        return writer


class CompatApp(App[None]):
    """A subclass gives `is_output_behind` and `defer_repaint`."""

    @property
    def driver(self) -> Driver | None:
        """The running driver, to which Textual gives no public access."""
        return self._driver

    @property
    def error(self) -> BaseException | None:
        """The error that ended the app. Textual's `run` returns without raising it."""
        return self._exception.error if isinstance(self._exception, WorkerFailed) else self._exception

    def is_output_behind(self) -> bool:
        """Whether the terminal has yet to take so much that a new frame should be held back."""
        raise NotImplementedError

    def defer_repaint(self, regions: Iterable[Region]) -> None:
        """Note the regions of a frame that was held back, to pass them to `repaint` later."""
        raise NotImplementedError

    def repaint(self, regions: Iterable[Region]) -> None:
        """Send these regions of the screen again. Textual's `refresh` reaches only one widget's own cells."""
        self.screen._compositor._dirty_regions.update(regions)
        self.screen._compositor_refresh()

    def _display(self, screen: Screen[object], renderable: RenderableType | None) -> None:
        """Hold frames back while the terminal is behind. Textual queues them all, so a slow terminal lags."""
        if not (renderable and self.is_output_behind()):
            super()._display(screen, renderable)
        elif isinstance(renderable, ChopsUpdate):
            self.defer_repaint(Region(x, y, end - x, 1) for y, x, end in renderable.spans)
        else:
            self.defer_repaint([screen.outer_size.region])

    async def _check_bindings(self, key: str, priority: bool = False) -> bool:
        """Ignore the paging keys while a list has no size. Textual's lists raise an error on them then."""
        lists = self.screen.query(OptionList) if key in ("pageup", "pagedown") else ()
        if not all(it.scrollable_content_region for it in lists):
            return False
        return await super()._check_bindings(key, priority)

    def _fatal_error(self) -> None:
        """Exit with no report. Textual's shows each local, secrets too, and hangs if it can open no file."""
        self._close_messages_no_wait()
