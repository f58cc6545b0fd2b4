"""The pages that list one process's threads or its open files, read again at each tick."""

from functools import partial
from typing import TYPE_CHECKING

from jobtop.feed import Feed
from jobtop.snapshot import Process, Snapshot
from jobtop_tui.drawing.listings import descriptor_lines, thread_lines
from jobtop_tui.drawing.styled_text import Line, inset
from jobtop_tui.drawing.table import command_spans, rank_label
from jobtop_tui.ui.polling import Poll
from jobtop_tui.ui.screens.text_page import TextPage

if TYPE_CHECKING:
    from jobtop.on_request import Descriptors, Threads

MIN_SECONDS = 0.5  # CPU time moves in steps of 10 ms, so this gives CPU% to within 2 points


class ListingPage(TextPage):
    def __init__(self, what: str, process: Process) -> None:
        super().__init__()
        self._what, self._process = what, process
        self._problem = ""
        self._poll: Poll[Threads] | Poll[Descriptors]

    def listing(self, width: int) -> list[Line]:
        raise NotImplementedError

    def heading(self) -> Line:
        process = self._process
        return [
            (f" {self._what} of pid {process.pid}  ", "strong"),
            *rank_label(process),
            *command_spans(process),
        ]

    def lines(self, width: int) -> list[Line]:
        listing = self.listing(width)
        if not self._problem:
            return listing or inset("Reading…", width, "muted")
        last = " This is how it was last seen." * bool(listing)
        sentence = f"{self._problem[0].upper()}{self._problem[1:]}.{last}"
        return inset(sentence, width - 1, "warn") + listing

    def on_mount(self) -> None:
        self._poll.ask()

    def show(self, _: Snapshot) -> None:
        self._poll.ask()

    def report(self, problem: str) -> None:
        self._problem = problem
        self.reload()


class ThreadsPage(ListingPage):
    def __init__(self, feed: Feed, process: Process) -> None:
        super().__init__("Threads", process)
        self._poll = Poll(self, partial(feed.threads, process.id), self._add, self.report)
        self._now: Threads | None = None
        self._before: Threads | None = None

    def listing(self, width: int) -> list[Line]:
        return thread_lines(self._now, self._before, width) if self._now else []

    def _add(self, threads: "Threads") -> None:
        if not self._now or threads.clock - self._now.clock >= MIN_SECONDS:
            self._before, self._now = self._now, threads
        self.report("")


class FilesPage(ListingPage):
    def __init__(self, feed: Feed, process: Process) -> None:
        super().__init__("Open files", process)
        self._poll = Poll(self, partial(feed.descriptors, process.id), self._add, self.report)
        self._descriptors: Descriptors | None = None

    def listing(self, width: int) -> list[Line]:
        return descriptor_lines(self._descriptors, width) if self._descriptors else []

    def _add(self, descriptors: "Descriptors") -> None:
        if descriptors != self._descriptors or self._problem:
            self._descriptors = descriptors
            self.report("")


PAGES: dict[str, type[ThreadsPage | FilesPage]] = {"threads": ThreadsPage, "files": FilesPage}
