"""The main screen: it shows the snapshots of a feed, and turns keys into changes of view and dialogs."""

import asyncio
from functools import partial
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType

from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.snapshot import Finding, Node, Snapshot
from jobtop.units import DAY, HOUR, MINUTE, format_duration
from jobtop_tui.drawing.columns import BY_TITLE, Column
from jobtop_tui.drawing.cursor import Gone, key_of
from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.rows import Row, View
from jobtop_tui.drawing.styled_text import Line
from jobtop_tui.ui.screens.action_keys import ActionScreens, action_hints
from jobtop_tui.ui.screens.base import BaseScreen
from jobtop_tui.ui.screens.monitor_keys import MONITOR_KEYS
from jobtop_tui.ui.threads import pump
from jobtop_tui.ui.widgets.canvas import Canvas
from jobtop_tui.ui.widgets.key_bar import Hint, KeyBar
from jobtop_tui.ui.widgets.pager import steps_for
from jobtop_tui.ui.workers import start_worker

SPANS = (None, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY)
FIRST_FRAME_SECONDS = 0.4  # to draw before sampling resumes, and for CPU% to be more than rounding
MAX_FILTER = 200
_NO_SNAPSHOT = Snapshot(time=0, clock=0, host="", node=Node(cpus=0))


class MonitorScreen(BaseScreen[None]):
    """The main screen. A subclass may add BINDINGS, and extend `compose`, `show`, `badges` and `hints`."""

    AUTO_FOCUS = ""
    BLANK = True  # its widgets cover it, so it need not draw a background on each tick
    BINDINGS: ClassVar[list[BindingType]] = [*MONITOR_KEYS]

    def __init__(self, feed: Feed, first: Snapshot | None = None) -> None:
        super().__init__()
        self.feed, self.actions = feed, ActionScreens(feed)
        self.snapshot = first or _NO_SNAPSHOT  # the latest, even while the view is paused on an older one
        self.main_view = MainView(self.snapshot, feed.histories)
        self.canvas, self.key_bar = Canvas(self._draw, self._move), KeyBar(self.hints)
        self._paused = self._typing = False

    def compose(self) -> ComposeResult:
        yield from (self.canvas, self.key_bar)

    def on_mount(self) -> None:
        start_worker(self, self._pump)

    def show(self, snapshot: Snapshot) -> None:
        before, self.snapshot = self.snapshot, snapshot
        self.actions.gc_state.offer(snapshot)
        if not self._paused:
            self.main_view.update(snapshot, self.feed.histories)
            self.redraw()
        if (before.read_only, not before.gpus) != (snapshot.read_only, not snapshot.gpus):
            self.key_bar.redraw()
        stack = self.app.screen_stack
        for screen in stack[stack.index(self) + 1 :] if self in stack else ():
            if isinstance(screen, MonitorScreen):
                break  # it has a feed of its own
            if show := getattr(screen, "show", None):
                show(snapshot)

    def redraw(self) -> None:
        if self.is_current:
            self.canvas.redraw()

    def badges(self) -> list[str]:
        states = {"PAUSED": self._paused, "AUTO-GC": self.actions.gc_state.auto_gc}
        return [badge for badge, on in (states | {"READ-ONLY": self.snapshot.read_only}).items() if on]

    def hints(self) -> list[Hint]:
        optional = {"t": "tree" if self.main_view.row_list.view.flat else "flat", "F6": "sort", "u": "user"}
        optional |= {"space": "tag", "p": "resume" if self._paused else "pause", "s": "span"}
        return [
            Hint("enter", "details"),
            Hint("w", "why"),
            *action_hints(self.snapshot, "kill", *["gc"] * self.main_view.may_collect(), "save"),
            Hint("r", "reset", not self.snapshot.read_only, optional=not self.snapshot.metadata),
            Hint("/", "filter"),
            *([Hint("G", "GPUs")] if self.snapshot.gpus else []),
            Hint("Z", "problems", optional=True),
            Hint("l", "limits", optional=True),
            *(Hint(key, label, optional=True) for key, label in optional.items()),
            *([Hint("esc", "back")] if self.app.screen_stack[0] is not self else []),
            Hint("?", "help"),
            Hint("q", "quit"),
        ]

    def on_screen_resume(self) -> None:
        self.redraw()

    def on_key(self, event: events.Key) -> None:
        """Handle typing of the filter here and not in an Input, so that no fast key reaches a binding."""
        if self._typing:
            event.stop()
            self._type(event)
            return
        self.key_bar.say("")
        if event.character == "/" or event.key in ("f3", "f4"):
            event.stop()
            self.action_filter()

    def on_paste(self, event: events.Paste) -> None:
        if self._typing:
            self._set_filter(self.main_view.row_list.view.text + event.text.strip())

    def on_click(self, event: events.Click) -> None:
        if not self.canvas.region.contains_point(event.screen_offset):
            return
        x, y = event.screen_offset - self.canvas.region.offset
        if column := self.main_view.column_at(x, y):
            view = self.main_view.row_list.view
            self._set_view(sort=column, reverse=view.sort is column and not view.reverse)
        elif (item := self.main_view.item_at(y)) and self.main_view.cursor.go_to(key_of(item)):
            if isinstance(item, Row) and item.job and x < 3:
                self.action_fold(not item.open)
            elif event.chain == 2:
                self.action_details()
            self.redraw()

    def action_move(self, key: str) -> None:
        self._move(steps_for(key, self.main_view.page))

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

    def action_limits(self) -> None:
        from jobtop_tui.ui.screens.limits import LimitsPage

        self.app.push_screen(LimitsPage(self.snapshot))

    def action_gpus(self) -> None:
        from jobtop_tui.ui.screens.gpus import GpusScreen

        self.app.push_screen(GpusScreen(self.feed, self.snapshot, self.main_view.span))

    def action_help(self) -> None:
        from jobtop_tui.ui.screens.help import monitor_help

        self.app.push_screen(monitor_help(active.binding for active in self.active_bindings.values()))

    def action_fold(self, is_open: bool) -> None:
        self.main_view.set_open(is_open)
        self.redraw()

    def action_fold_all(self) -> None:
        self.main_view.toggle_jobs()
        self.redraw()

    def action_tag(self) -> None:
        self.main_view.toggle_tag()
        self.redraw()

    def action_untag(self) -> None:
        self.main_view.tags.clear()
        self.redraw()

    def action_filter(self) -> None:
        self._typing = True
        self._set_filter(self.main_view.row_list.view.text)

    def action_toggle_view(self, field: str) -> None:
        self._set_view(**{field: not getattr(self.main_view.row_list.view, field)})

    def action_sort_by(self, title: str) -> None:
        self._set_view(sort=BY_TITLE[title], reverse=False)

    def action_sort(self) -> None:
        choices: dict[str, Column[Any] | None] = {"Urgency, then memory": None, **BY_TITLE}
        self._choose("Sort by", "sort", list(choices), list(choices.values()))

    def action_user(self) -> None:
        users = sorted({process.user for process in self.snapshot.processes})
        self._choose("Show the processes of", "user", ["All users", *users], [None, *users])

    def action_span(self) -> None:
        span = self.main_view.span = SPANS[(SPANS.index(self.main_view.span) + 1) % len(SPANS)]
        self.key_bar.say(
            f"Sparklines {f'span {format_duration(span)}' if span else 'grow with the history'}", ""
        )
        self.redraw()

    def action_pause(self) -> None:
        self._paused = not self._paused
        self.main_view.update(self.snapshot, self.feed.histories)
        self.key_bar.redraw()
        self.redraw()

    def action_back(self) -> None:
        """Undo one thing at a time."""
        if self.main_view.row_list.view.filters:
            self._set_view(text="", user=None, problems=False)
        elif self.main_view.tags:
            self.action_untag()
        elif self.app.screen_stack[0] is not self:
            self.dismiss()
        else:
            self.main_view.cursor.clear()
            self.redraw()

    async def _pump(self) -> None:
        if self.snapshot is not _NO_SNAPSHOT:
            await asyncio.sleep(FIRST_FRAME_SECONDS)
        try:
            await pump(self.feed, self.show)
            self.main_view.notice = "No more snapshots will come; this is the last."
        except (BadInputError, RefusedError) as error:
            self.main_view.notice = f"No more snapshots will come: {error}"
        self.redraw()

    def _draw(self, width: int, height: int) -> list[Line]:
        if self.snapshot is _NO_SNAPSHOT:
            return self.main_view.draw_waiting(width)
        self.main_view.badges = self.badges()
        return self.main_view.draw(width, height)

    def _move(self, steps: int) -> None:
        self.main_view.cursor.move(steps)
        self.redraw()

    def _set_view(self, **changes: Any) -> None:
        view: View = self.main_view.row_list.view._replace(**changes)
        self.main_view.set_view(view)
        self.key_bar.redraw()
        self.redraw()

    def _choose(self, title: str, field: str, labels: list[str], values: list[Any]) -> None:
        from jobtop_tui.ui.screens.choice import ChoiceDialog

        def chosen(index: int | None) -> None:
            if index is not None:
                self._set_view(**{field: values[index]})

        current = getattr(self.main_view.row_list.view, field)
        self.app.push_screen(
            ChoiceDialog(title, labels, values.index(current) if current in values else 0), chosen
        )

    def _type(self, event: events.Key) -> None:
        text = self.main_view.row_list.view.text
        self._typing = event.key not in ("enter", "escape", "up", "down")
        if event.is_printable:
            text += event.character or ""
        self._set_filter({"backspace": text[:-1], "escape": "", "ctrl+u": ""}.get(event.key, text))
        if event.key in ("up", "down"):
            self.action_move(event.key)

    def _set_filter(self, text: str) -> None:
        text = text[:MAX_FILTER]
        self.key_bar.say(f"Filter: {text}█   enter keeps it, esc clears it" if self._typing else "", "")
        if text != self.main_view.row_list.view.text:
            self._set_view(text=text)
