"""The app, which runs a first screen on the terminal."""

import asyncio
import logging
import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar

from rich.segment import Segment
from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.color import Color
from textual.command import CommandPalette
from textual.filter import LineFilter
from textual.geometry import Region
from textual.screen import Screen
from textual.theme import ThemeProvider

from jobtop.actions.finishing import finishing, print_notice
from jobtop.errors import BadInputError, RefusedError
from jobtop.text import printable
from jobtop_tui.drawing.glyphs import to_ascii
from jobtop_tui.drawing.palette import theme_for
from jobtop_tui.ui.early_terminal import EarlyTerminal
from jobtop_tui.ui.first_frame import MIN_WIDTH
from jobtop_tui.ui.input_queue import InputQueue
from jobtop_tui.ui.screens.base import BaseScreen
from jobtop_tui.ui.terminal import TerminalDriver
from jobtop_tui.ui.textual_compat import CompatApp
from jobtop_tui.ui.themes import JOBTOP, STYLE_RULES
from jobtop_tui.ui.workers import start_worker


class _AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style) for text, style, _ in segments]


class _Palette(CommandPalette, BaseScreen[None]):
    pass


class _ToastHandler(logging.Handler):
    """Shows logged warnings as toasts, since one written to the terminal would tear the screen."""

    def __init__(self, app: App[None]) -> None:
        super().__init__(logging.WARNING)
        self._app = app

    def emit(self, record: logging.LogRecord) -> None:
        self._app.notify(printable(record.getMessage()), severity="warning", markup=False)


class JobtopApp(CompatApp):
    TITLE = "jobtop"
    CSS_PATH = "jobtop.tcss"
    CSS = STYLE_RULES
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("ctrl+z", "suspend_process", show=False, priority=True),
    ]

    def __init__(self, first: Screen[Any], *, theme: str = JOBTOP.name, ascii: bool = False) -> None:
        # Unless it knows from the start, Textual answers NO_COLOR with shades of grey.
        super().__init__(driver_class=TerminalDriver, ansi_color=True if "NO_COLOR" in os.environ else None)
        self._first = first
        self._ascii = [_AsciiFilter()] if ascii else []
        self._unsent: set[Region] | None = None
        self._input = InputQueue(self)
        self.animation_level = "none"
        self.register_theme(JOBTOP)
        if theme not in self.available_themes:
            raise BadInputError(
                f"there is no theme {theme!r}; choose from {', '.join(sorted(self.available_themes))}"
            )
        self.theme = theme_for(theme, self.console.color_system, self.no_color)
        self.stylesheet.set_variables(self.get_css_variables())
        self._styled_for = self.theme

    def refresh_css(self, animate: bool = True) -> None:
        """Refresh only for a new theme. Textual also calls this at start, and would parse styles twice."""
        if self._styled_for != self.theme:
            self._styled_for = self.theme
            super().refresh_css(animate)

    def on_load(self) -> None:
        """Turn off eager tasks, with which Textual on Python 3.12+ runs a task in the call that makes it."""
        asyncio.get_running_loop().set_task_factory(None)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Resize) and event.size.width < MIN_WIDTH:
            event.size = event.virtual_size = event.container_size = event.size.with_width(MIN_WIDTH)
        if isinstance(event, events.CursorPosition) and (event.x, event.y) == (1, 0):
            event = events.Key("shift+f3", None)  # xterm sends the same bytes, and no position was asked for
        if self._input.admit(event):
            await super().on_event(event)

    def on_plan_shown(self) -> None:
        self._input.drop_presses()

    def is_output_behind(self) -> bool:
        return isinstance(self.driver, TerminalDriver) and self.driver.is_behind

    def defer_repaint(self, regions: Iterable[Region]) -> None:
        """Gather what changes while one frame is being sent, to send it as one frame afterwards."""
        if self._unsent is None:
            self._unsent = set()
            start_worker(self, partial(self._catch_up, self._unsent))
        self._unsent.update(regions)

    async def _catch_up(self, unsent: set[Region]) -> None:
        if isinstance(self.driver, TerminalDriver):
            await self.driver.catch_up()
        self._unsent = None
        if self.is_running:
            whole = self.screen.outer_size.region  # it may have shrunk
            self.repaint(filter(None, map(whole.intersection, unsent)))

    def action_suspend_process(self) -> None:
        """Suspend the process group, as Ctrl-Z does anywhere, so that a wrapper like `uv run` stops too."""
        if isinstance(self.driver, TerminalDriver):
            self.driver.suspend(0)

    def get_default_screen(self) -> Screen[Any]:
        return self._first

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        bindings = {active.binding.action: active.binding for active in screen.active_bindings.values()}
        for action, binding in bindings.items():
            if binding.key_display and binding.description:
                run = partial(self.run_action, action, screen)
                yield SystemCommand(binding.description, f"Key: {binding.key_display}", run)
        yield SystemCommand(
            "Change the theme", "Set `theme` in the config to keep it", self.action_change_theme
        )

    def action_command_palette(self) -> None:
        if not isinstance(self.screen, _Palette):
            self.push_screen(_Palette())

    def action_change_theme(self) -> None:
        self.push_screen(_Palette([ThemeProvider], placeholder="Search for themes…"))

    def run_on_terminal(self, early: EarlyTerminal | None = None) -> int:
        """Run the app and return the exit status. `early` is the terminal, if that is already held."""
        self.driver_class = partial(TerminalDriver, early=early)  # type: ignore[assignment]
        root = logging.getLogger()
        handlers, root.handlers = root.handlers, [_ToastHandler(self)]
        with finishing(print_notice):
            try:
                self.run()
            finally:
                root.handlers = handlers
        if str(self.error) == "can't start new thread":
            raise RefusedError(
                "the screen needs threads, and this user or machine is out of tasks;"
                " `jobtop snapshot` and `jobtop kill` need none"
            )
        if self.error:
            raise self.error
        return self.return_code or 0
