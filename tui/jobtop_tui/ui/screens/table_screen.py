"""The part of the main screen that only changes what it shows: the cursor, folds, filters and the setup."""

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from textual import events

from jobtop.feed import Feed
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Snapshot
from jobtop.units import DAY, HOUR, MINUTE, format_duration
from jobtop_tui.drawing.columns import Layout
from jobtop_tui.drawing.cursor import Gone, key_of
from jobtop_tui.drawing.hints import Hint
from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.rows import Row
from jobtop_tui.drawing.styled_text import Line
from jobtop_tui.ui.saved_setup import Setup, SetupFile
from jobtop_tui.ui.screens.base import BaseScreen
from jobtop_tui.ui.widgets.canvas import Canvas
from jobtop_tui.ui.widgets.key_bar import KeyBar
from jobtop_tui.ui.widgets.pager import steps_for

if TYPE_CHECKING:
    from jobtop_tui.ui.extra_readings import ExtraReadings
    from jobtop_tui.ui.prompts import Prompt, SearchPrompt

SPANS = (None, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY)


class TableScreen(BaseScreen[None]):
    """A subclass gives `draw`, `hints` and `action_details`, and passes snapshots to `display_snapshot`."""

    def __init__(self, feed: Feed, first: Snapshot) -> None:
        super().__init__()
        self.feed, self.main_view = feed, MainView(first, feed.histories)
        self.canvas, self.key_bar = Canvas(self.draw, self._move), KeyBar(self.hints)
        self._displayed = first
        self._prompt: Prompt | None = None
        self._search: SearchPrompt | None = None
        self._extras: ExtraReadings | None = None
        self._setup_file = SetupFile()
        self._setup, problem = self._setup_file.load()
        self._apply_setup()
        self.key_bar.say(problem)

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def hints(self) -> list[Hint]:
        raise NotImplementedError

    def action_details(self) -> None:
        raise NotImplementedError

    def display_snapshot(self, snapshot: Snapshot) -> None:
        self._displayed = snapshot
        self.update_view()
        self._read_extras()

    def update_view(self) -> None:
        snapshot = self._extras.join(self._displayed) if self._extras else self._displayed
        self.main_view.update(snapshot, self.feed.histories)
        self.redraw()

    def redraw(self) -> None:
        if self.is_current:
            self.canvas.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()
        self._read_extras()

    def on_key(self, event: events.Key) -> None:
        if self._prompt and self._prompt.press(event.key, (event.character or "") * event.is_printable):
            event.stop()
        self._show_prompt(self._prompt)

    def on_paste(self, event: events.Paste) -> None:
        if self._prompt:
            self._prompt.set_text(self._prompt.text + event.text.strip())
            self._show_prompt(self._prompt)

    def on_click(self, event: events.Click) -> None:
        if not self.canvas.region.contains_point(event.screen_offset):
            return
        self._show_prompt(None)
        x, y = event.screen_offset - self.canvas.region.offset
        if column := self.main_view.column_at(x, y):
            self._sort(column.title, self._setup.sort == column.title and not self._setup.reverse)
        elif (item := self.main_view.item_at(y)) and self.main_view.cursor.go_to(key_of(item)):
            if isinstance(item, Row) and item.job and x < 3:
                self.action_fold(not item.open)
            elif event.chain == 2:
                self.action_details()
            self.redraw()

    def action_move(self, key: str) -> None:
        self._move(steps_for(key, self.main_view.page))

    def action_sideways(self, right: bool) -> None:
        """Open or close a row where that is possible, and otherwise scroll the commands."""
        item, view = self.main_view.cursor.item, self.main_view
        opens = isinstance(item, Row) and item.open is False
        if view.scroll or (right and not opens):
            self.action_scroll_commands(1 if right else -1)
        else:
            self.action_fold(right)

    def action_scroll_commands(self, steps: int) -> None:
        self.main_view.scroll_commands(steps)
        self.redraw()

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

    def action_follow(self) -> None:
        cursor, item = self.main_view.cursor, self.main_view.chosen("follow")
        if isinstance(item, Row) and isinstance(item.key, ProcessId):
            cursor.followed = None if cursor.followed else item.key
        else:
            self.key_bar.say(item.reason if isinstance(item, Gone) else "Move to one process to follow it.")
        self.redraw()

    def action_filter(self) -> None:
        from jobtop_tui.ui.prompts import FilterPrompt

        self._show_prompt(FilterPrompt(self.main_view.row_list.view.text, lambda it: self._set_view(text=it)))

    def action_search(self) -> None:
        from jobtop_tui.ui.prompts import SearchPrompt

        self._search = SearchPrompt(self.main_view, self._search.earlier if self._search else "")
        self._show_prompt(self._search)

    def action_go_to_pid(self, digit: str) -> None:
        from jobtop_tui.ui.prompts import PidPrompt

        self._show_prompt(PidPrompt(self.main_view, digit))

    def action_problems(self) -> None:
        self._set_view(problems=not self.main_view.row_list.view.problems)

    def action_user(self) -> None:
        from jobtop_tui.ui.screens.choice import choose

        users = sorted({process.user for process in self._displayed.processes})
        choices = [("All users", None), *zip(users, users, strict=True)]
        current = self.main_view.row_list.view.user
        choose(self.app, "Show the processes of", choices, current, lambda user: self._set_view(user=user))

    def action_sort(self) -> None:
        from jobtop_tui.drawing.optional_columns import ALL_COLUMNS
        from jobtop_tui.ui.screens.choice import choose

        choices = [("Urgency, then memory", None), *zip(ALL_COLUMNS, ALL_COLUMNS, strict=True)]
        choose(self.app, "Sort by", choices, self._setup.sort, self._sort)

    def action_sort_by(self, title: str) -> None:
        self._sort(title)

    def action_switch(self, field: str) -> None:
        self.key_bar.say(self._change_setup(replace(self._setup, **{field: not getattr(self._setup, field)})))

    def action_setup(self) -> None:
        from jobtop_tui.ui.screens.setup import SetupScreen

        layout = Layout(self._displayed, self.size.width, 0)
        self.app.push_screen(SetupScreen(self._setup, layout, self._change_setup))

    def action_span(self) -> None:
        span = self.main_view.span = SPANS[(SPANS.index(self.main_view.span) + 1) % len(SPANS)]
        self.key_bar.say(
            f"Sparklines {f'span {format_duration(span)}' if span else 'grow with the history'}", ""
        )
        self.redraw()

    def action_back(self) -> None:
        """Undo one thing at a time."""
        if self.main_view.scroll:
            self.main_view.scroll = 0
        elif self.main_view.row_list.view.filters:
            self._set_view(text="", user=None, problems=False)
        elif self.main_view.tags:
            self.action_untag()
        elif self.app.screen_stack[0] is not self:
            self.dismiss()
        else:
            self.main_view.cursor.clear()
        self.redraw()

    def _read_extras(self) -> None:
        if self._extras and self.is_current:
            self._extras.read()

    def _move(self, steps: int) -> None:
        self.main_view.cursor.move(steps)
        self.redraw()

    def _show_prompt(self, prompt: "Prompt | None") -> None:
        before, self._prompt = self._prompt, prompt if prompt and prompt.is_open else None
        self.key_bar.say(self._prompt.label() if self._prompt else "", "")
        if before or prompt:
            self.redraw()

    def _set_view(self, **changes: Any) -> None:
        self.main_view.set_view(self.main_view.row_list.view._replace(**changes))
        self.key_bar.redraw()
        self.redraw()

    def _sort(self, title: str | None, reverse: bool = False) -> None:
        self.key_bar.say(self._change_setup(self._setup.sorted_by(title, reverse)))

    def _change_setup(self, setup: Setup) -> str:
        self._setup = setup
        self._apply_setup()
        self.display_snapshot(self._displayed)
        return self._setup_file.save(setup)

    def _apply_setup(self) -> None:
        self._setup.arrange(self.main_view)
        if (
            self._setup.columns or self._setup.cores or self._extras
        ):  # the default screen imports none of this
            from jobtop_tui.ui.extra_readings import ExtraReadings

            self._extras = self._extras or ExtraReadings(self)
            self._extras.show_cores(self._setup.cores)
