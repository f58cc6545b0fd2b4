"""The Metadata screen: each watched file with its verdict, and the evidence and the log of the chosen one."""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from jobtop.actions.reset import ResetRequest
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.sample.tick import MetadataFile
from jobtop.snapshot import Snapshot
from jobtop.text import counted, printable
from jobtop_tui.drawing import metadata as drawing
from jobtop_tui.drawing.hints import Hint
from jobtop_tui.drawing.styled_text import Line, clip, inset, joined, with_background
from jobtop_tui.ui.screens.base import BaseScreen
from jobtop_tui.ui.screens.reset import ResetDialog
from jobtop_tui.ui.screens.watch_folder import WatchFolderDialog
from jobtop_tui.ui.threads import in_thread
from jobtop_tui.ui.widgets.canvas import Canvas
from jobtop_tui.ui.widgets.key_bar import KeyBar
from jobtop_tui.ui.widgets.pager import steps_for
from jobtop_tui.ui.widgets.title_bar import TitleBar
from jobtop_tui.ui.workers import start_worker

LOG_SECONDS = 2  # between reads of the chosen file's log
TOP_LINES = 2  # above the first row
NO_FILES = (
    "No metadata files are in view. These are the files in which TAO, MLflow, Optuna and other tools say"
    " that a job is running, and pid and lock files. Press a to watch a folder, or give one with --metadata."
)


class MetadataScreen(BaseScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r,enter", "reset", "Reset, after showing the change", key_display="r"),
        Binding("u", "undo", "Undo the reset of this file", key_display="u"),
        Binding("space", "tag", "Tag, to reset several at once", key_display="Space"),
        Binding("asterisk", "tag_stale", "Tag every stale file", key_display="*"),
        Binding("U", "untag", "Untag all", key_display="U"),
        Binding("a", "add", "Watch another folder", key_display="a"),
        Binding("escape,q", "dismiss", show=False),
    ]

    def __init__(self, feed: Feed, snapshot: Snapshot) -> None:
        super().__init__()
        self._feed, self._snapshot = feed, snapshot
        self._canvas, self._key_bar = Canvas(self._draw, self._move), KeyBar(self._hints)
        self._title_bar = TitleBar(self._title)
        self._positions: dict[str, int] = {}
        self._path: str | None = None  # the cursor; it stays on a file that goes, and never slips to the next
        self._tags: set[str] = set()
        self._first = self._page = 0
        self._log: tuple[str | None, tuple[str, ...]] = None, ()
        self._reading_log = False
        self._nearby: dict[str, tuple[MetadataFile, ...]] = {}
        self._index()

    def compose(self) -> ComposeResult:
        yield from (self._title_bar, self._canvas, self._key_bar)

    def on_mount(self) -> None:
        self._follow_log()
        self.set_interval(LOG_SECONDS, self._follow_log)
        start_worker(self, self._find_nearby)

    def show(self, snapshot: Snapshot) -> None:
        before, self._snapshot = self._snapshot, snapshot
        if snapshot.metadata != before.metadata:
            self._index()
            self._redraw()

    def on_key(self, event: events.Key) -> None:
        self._key_bar.say("")
        self._move(steps_for(event.key, self._page))

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._canvas and 0 <= (y := event.screen_y - TOP_LINES) < self._page:
            self._go_to(self._first + y)

    def action_reset(self) -> None:
        tagged = [file for file in self._snapshot.metadata if file.path in self._tags]
        self._act(
            ResetRequest(file.path, force=file.verdict in ("live", "unknown"), owners=file.owners)
            for file in tagged or filter(None, [self._chosen()])
        )

    def action_undo(self) -> None:
        self._act(ResetRequest(path, undo=True) for path in filter(None, [self._path]))

    def action_tag(self) -> None:
        if file := self._chosen():
            self._tags ^= {file.path}
            self._move(1)

    def action_tag_stale(self) -> None:
        self._tags = {file.path for file in self._snapshot.metadata if file.verdict == "stale"}
        self._redraw()

    def action_untag(self) -> None:
        self._tags.clear()
        self._redraw()

    def action_add(self) -> None:
        def added(folder: str | None) -> None:
            if folder:
                self._key_bar.say(f"Watching {folder} until jobtop quits", "")

        self.app.push_screen(WatchFolderDialog(self._feed, self._suggestions()), added)

    def _act(self, requests: Iterable[ResetRequest]) -> None:
        if self._snapshot.read_only:
            self._key_bar.say("jobtop is read-only, so it changes no file")
        elif chosen := list(requests):
            dialog = ResetDialog(self._feed, chosen)
            self.app.push_screen(dialog, lambda _: self.action_untag() if dialog.started else None)

    def _index(self) -> None:
        self._positions = {file.path: position for position, file in enumerate(self._snapshot.metadata)}
        self._path = self._path or next(iter(self._positions), None)

    def _chosen(self) -> MetadataFile | None:
        position = self._positions.get(self._path or "")
        return None if position is None else self._snapshot.metadata[position]

    def _move(self, steps: int) -> None:
        if steps:
            self._go_to(self._positions.get(self._path or "", self._first - (steps > 0)) + steps)

    def _go_to(self, position: int) -> None:
        if files := self._snapshot.metadata:
            self._path = files[max(min(position, len(files) - 1), 0)].path
            self._follow_log()
        self._redraw()

    def _follow_log(self) -> None:
        if not self._reading_log and self._chosen():
            self._reading_log = True
            start_worker(self, self._read_log)

    async def _read_log(self) -> None:
        """Read the log of the chosen file, one read at a time however fast the cursor moves."""
        path = None
        while self._path and path != self._path:
            path = self._path
            try:
                self._log = path, await in_thread(partial(self._feed.metadata_log, path))
            except (BadInputError, RefusedError) as error:
                self._log = path, (f"(not read: {error})",)
        self._reading_log = False
        self._redraw()

    async def _find_nearby(self) -> None:
        system = {job.id for job in self._snapshot.jobs if job.kind == "system"}
        processes = tuple(process.id for process in self._snapshot.processes if process.job not in system)
        try:
            self._nearby = await in_thread(partial(self._feed.metadata_near, processes))
        except (BadInputError, RefusedError) as error:
            self._key_bar.say(str(error))
        self._redraw()

    def _suggestions(self) -> dict[str, int]:
        """The working folders of running jobs, with how many files each would add."""
        counts = {at: sum(f.path not in self._positions for f in files) for at, files in self._nearby.items()}
        return {folder: count for folder, count in counts.items() if count}

    def _hints(self) -> list[Hint]:
        allowed = not self._snapshot.read_only
        return [
            Hint("r", "reset", allowed),
            Hint("u", "undo", allowed),
            Hint("space", "tag"),
            Hint("*", "tag stale", optional=True),
            Hint("a", "add folder"),
            Hint("esc", "back"),
        ]

    def _draw(self, width: int, height: int) -> list[Line]:
        files, chosen = self._snapshot.metadata, self._chosen()
        offers = [
            [
                (" a", "key"),
                (f" adds a job's folder with {counted(count, 'file')}: {printable(folder)}", "muted"),
            ]
            for folder, count in list(self._suggestions().items())[: 1 if files else height]
        ]
        if not files:
            return [[], *inset(NO_FILES, width), [], *offers]
        lines = [[(f" {'VERDICT':<11}{'FORMAT':<{drawing.FORMAT_WIDTH}} FILE", "muted")]]
        lines += self._rows(width, max(height * 2 // 5, 1)) + offers
        if chosen is None:
            return [
                *lines,
                [],
                *inset(f"{self._path} is gone. If it was reset, u restores it.", width),
            ]
        log = self._log[1] if self._log[0] == chosen.path else ()
        return lines + drawing.detail(chosen, log, width, height - len(lines))

    def _title(self) -> Line:
        tags = len(self._tags & self._positions.keys())
        title = [(f" Metadata on {clip(printable(self._snapshot.host), 24)}", "strong")]
        tagged = [(f"{tags:,} tagged", "accent")] if tags else []
        return joined([title, drawing.verdict_counts(self._snapshot.metadata), tagged])

    def _redraw(self) -> None:
        self._title_bar.redraw()
        self._canvas.redraw()

    def _rows(self, width: int, max_rows: int) -> list[Line]:
        files = self._snapshot.metadata
        self._page = min(len(files), max_rows)
        cursor = self._positions.get(self._path or "", self._first)
        self._first = min(max(self._first, cursor - self._page + 1), cursor, len(files) - self._page)
        rows = []
        for file in files[self._first : self._first + self._page]:
            row = drawing.row(file, file.path in self._tags, width)
            rows.append(with_background(row, "cursor", width) if file.path == self._path else row)
        if below := len(files) - self._first - self._page:
            rows.append([(f" ↓ {counted(below, 'more file')}", "accent")])
        return rows
