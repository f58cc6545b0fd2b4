"""The main screen: it shows the snapshots of a feed, and opens the pages and dialogs of its keys."""

import asyncio
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.snapshot import Finding, Node, Snapshot
from jobtop_tui.drawing.action_targets import main_process
from jobtop_tui.drawing.cursor import Gone
from jobtop_tui.drawing.hints import Hint, main_hints
from jobtop_tui.drawing.rows import Row
from jobtop_tui.drawing.shown import shown_pids
from jobtop_tui.drawing.styled_text import Line
from jobtop_tui.ui.screens.action_keys import ActionScreens
from jobtop_tui.ui.screens.monitor_keys import MONITOR_KEYS
from jobtop_tui.ui.screens.table_screen import TableScreen
from jobtop_tui.ui.threads import pump
from jobtop_tui.ui.workers import start_worker

FIRST_FRAME_SECONDS = 0.4  # to draw before sampling resumes, and for CPU% to be more than rounding
_NO_SNAPSHOT = Snapshot(time=0, clock=0, host="", node=Node(cpus=0))


class MonitorScreen(TableScreen):
    """The main screen. A subclass may add BINDINGS, and extend `compose`, `show`, `badges` and `hints`."""

    AUTO_FOCUS = ""
    BLANK = True  # its widgets cover it, so it need not draw a background on each tick
    BINDINGS: ClassVar[list[BindingType]] = [*MONITOR_KEYS]

    def __init__(self, feed: Feed, first: Snapshot | None = None) -> None:
        self.snapshot = first or _NO_SNAPSHOT  # the latest, even while the view is paused on an older one
        super().__init__(feed, self.snapshot)
        self.actions = ActionScreens(feed)
        self._paused = False
        self._tell_shown = getattr(feed, "set_shown", lambda pids: None)  # only this machine's feed has it

    def compose(self) -> ComposeResult:
        yield from (self.canvas, self.key_bar)

    def on_mount(self) -> None:
        start_worker(self, self._pump)

    def on_screen_suspend(self) -> None:
        self._tell_shown(None)  # a page or a dialog may show any process

    def show(self, snapshot: Snapshot) -> None:
        before, self.snapshot = self.snapshot, snapshot
        self.actions.gc_state.offer(snapshot)
        if not self._paused:
            self.display_snapshot(snapshot)
        if (before.read_only, not before.gpus) != (snapshot.read_only, not snapshot.gpus):
            self.key_bar.redraw()
        stack = self.app.screen_stack
        for screen in stack[stack.index(self) + 1 :] if self in stack else ():
            if isinstance(screen, MonitorScreen):
                break  # it has a feed of its own
            if show := getattr(screen, "show", None):
                show(snapshot)

    def badges(self) -> list[str]:
        states = {"PAUSED": self._paused, "AUTO-GC": self.actions.gc_state.auto_gc}
        return [badge for badge, on in (states | {"READ-ONLY": self.snapshot.read_only}).items() if on]

    def hints(self) -> list[Hint]:
        can_go_back = self.app.screen_stack[0] is not self
        return main_hints(self.main_view, self.snapshot, paused=self._paused, can_go_back=can_go_back)

    def action_details(self) -> None:
        from jobtop_tui.ui.screens.details import DetailsScreen

        item = self.main_view.chosen()
        if isinstance(item, Gone):
            self.key_bar.say(item.reason)
        elif isinstance(item, Row) and len(item.processes) > 1:
            self.action_fold(not item.open)
        elif item:
            subject = item if isinstance(item, Finding) else item.job or item.processes[0]
            self.app.push_screen(DetailsScreen(self.actions, self.main_view.snapshot, subject))

    def action_act(self, action: str) -> None:
        try:
            targets = partial(self.main_view.targets, action)
            self.app.push_screen(self.actions.screen_for(action, self.snapshot, targets))
        except RefusedError as refusal:
            self.key_bar.say(str(refusal))
        self.redraw()

    def action_why(self) -> None:
        from jobtop_tui.ui.screens.why import why_screen

        item = self.main_view.chosen("why")
        try:
            if item is None or isinstance(item, Gone):
                raise RefusedError(item.reason if item else "There is no process to look at")
            subject = item if isinstance(item, Finding) else item.job or item.processes
            self.app.push_screen(why_screen(self.feed, self.main_view.snapshot, subject))
        except RefusedError as refusal:
            self.key_bar.say(str(refusal))
        self.redraw()

    def action_list(self, what: str) -> None:
        from jobtop_tui.ui.screens.listings import PAGES

        item, processes = self.main_view.chosen(what), self.main_view.row_list.trees.processes
        if item is None or isinstance(item, Gone):
            self.key_bar.say(item.reason if item else "There is no process to look at")
        elif process := main_process(
            item if isinstance(item, Finding) else item.job or item.processes, processes
        ):
            self.app.push_screen(PAGES[what](self.feed, process))
        else:
            self.key_bar.say("It has no process to look at")
        self.redraw()

    def action_limits(self) -> None:
        from jobtop_tui.ui.screens.limits import LimitsPage

        self.app.push_screen(LimitsPage(self.snapshot))

    def action_gpus(self) -> None:
        from jobtop_tui.ui.screens.gpus import GpusScreen

        self.app.push_screen(GpusScreen(self.feed, self.snapshot, self.main_view.span))

    def action_help(self) -> None:
        from jobtop_tui.ui.screens.help import monitor_help

        self.app.push_screen(monitor_help(active.binding for active in self.active_bindings.values()))

    def action_pause(self) -> None:
        self._paused = not self._paused
        self.display_snapshot(self.snapshot)
        self.key_bar.redraw()

    async def _pump(self) -> None:
        if self.snapshot is not _NO_SNAPSHOT:
            await asyncio.sleep(FIRST_FRAME_SECONDS)
        try:
            await pump(self.feed, self.show)
            self.main_view.notice = "No more snapshots will come; this is the last."
        except (BadInputError, RefusedError) as error:
            self.main_view.notice = f"No more snapshots will come: {error}"
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        if self.snapshot is _NO_SNAPSHOT:
            return self.main_view.draw_waiting(width)
        self.main_view.badges = self.badges()
        lines = self.main_view.draw(width, height)
        if self.is_active:
            self._tell_shown(shown_pids(self.main_view, height))
        return lines
