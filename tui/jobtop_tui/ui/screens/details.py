"""The details of one process, job or finding, kept up to date."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from jobtop.errors import BadInputError, RefusedError
from jobtop.on_request import Details
from jobtop.sample.process import ProcessId
from jobtop.snapshot import Finding, Job, Process, Snapshot
from jobtop.text import printable
from jobtop_tui.drawing.action_targets import main_process, members_of, targets_of, title_of
from jobtop_tui.drawing.details import DetailsPage, Subject
from jobtop_tui.drawing.findings import offered
from jobtop_tui.drawing.hints import Hint, action_hints
from jobtop_tui.drawing.styled_text import Line
from jobtop_tui.ui.screens.action_keys import ActionScreens
from jobtop_tui.ui.screens.text_page import TextPage
from jobtop_tui.ui.threads import in_thread
from jobtop_tui.ui.workers import start_worker

REREAD_SECONDS = 5  # details can take a stack from the process, which is too much for every tick


class DetailsScreen(TextPage):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("k,f9", "act('kill')", show=False),
        Binding("g", "act('gc')", show=False),
        Binding("r", "act('reset')", show=False),
        Binding("w", "why", show=False),
        Binding("H", "list('threads')", show=False),
        Binding("o", "list('files')", show=False),
        Binding("C", "act('save')", show=False),
    ]

    def __init__(self, actions: ActionScreens, snapshot: Snapshot, subject: Subject) -> None:
        super().__init__()
        self._actions, self._snapshot, self._subject = actions, snapshot, subject
        self._details: Details | str = "reading…"
        self._read_at: float | None = None
        self._reading = False
        self._last: tuple[int, list[Line]] = (0, [])
        self._gone = False

    def on_mount(self) -> None:
        self._read()

    def show(self, snapshot: Snapshot) -> None:
        current = _find_again(self._subject, snapshot)
        self._gone = current is None
        if current is not None:
            self._snapshot, self._subject = snapshot, current
            self._read()
        self.reload()

    def heading(self) -> Line:
        subject = self._subject
        if isinstance(subject, Process):
            title, status = title_of(subject), "ENDED"
        elif isinstance(subject, Job):
            title, status = f"job {subject.name}", "ENDED"
        else:
            title, status = f"finding: {subject.kind}", "NO LONGER FOUND"
        gone = [(f" {status} ", "alarm"), (" this is how it was last seen", "muted")] if self._gone else []
        return [(f" {printable(title)}  ", "strong"), *gone]

    def lines(self, width: int) -> list[Line]:
        # The history of what has ended is dropped, so its last drawing is all that is left of it.
        if not self._gone or self._last[0] != width:
            histories, collections = self._actions.feed.histories, self._actions.gc_state.marks
            page = DetailsPage(self._snapshot, histories, self._details, collections, width, self.size.height)
            self._last = width, page.lines(self._subject)
        return self._last[1]

    def hints(self) -> list[Hint]:
        if self._gone:
            return []
        subject, actions = self._subject, self._offered()
        members = (subject,) if isinstance(subject, Process) else members_of(subject, self._processes())
        if not any(process.can_collect for process in members):
            actions = tuple(action for action in actions if action != "gc")
        lists = [Hint("H", "threads", optional=True), Hint("o", "open files", optional=True)]
        return action_hints(self._snapshot, *actions) + lists * bool(members)

    def action_act(self, action: str) -> None:
        subject = self._subject
        try:
            if self._gone:
                raise RefusedError("It is gone, so there is nothing to act on")
            targets = partial(
                targets_of, (subject,) if isinstance(subject, Process) else subject, self._processes()
            )
            self.app.push_screen(self._actions.screen_for(action, self._snapshot, targets))
        except RefusedError as refusal:
            self.key_bar.say(str(refusal))

    def action_why(self) -> None:
        from jobtop_tui.ui.screens.why import why_screen

        subject = (self._subject,) if isinstance(self._subject, Process) else self._subject
        try:
            self.app.push_screen(why_screen(self._actions.feed, self._snapshot, subject))
        except RefusedError as refusal:
            self.key_bar.say(str(refusal))

    def action_list(self, what: str) -> None:
        from jobtop_tui.ui.screens.listings import PAGES

        subject = (self._subject,) if isinstance(self._subject, Process) else self._subject
        if process := main_process(subject, self._processes()):
            self.app.push_screen(PAGES[what](self._actions.feed, process))

    def _offered(self) -> tuple[str, ...]:
        if isinstance(self._subject, Finding):
            actions = tuple(action for action in offered(self._subject) if action != "details")
            return (*actions, "kill") if "gc" in actions else actions
        return (
            ()
            if isinstance(self._subject, Job) and self._subject.kind == "system"
            else ("why", "kill", "gc", "save")
        )

    def _processes(self) -> Mapping[int, Process]:
        return {process.pid: process for process in self._snapshot.processes}

    def _main_process(self) -> Process | None:
        subject = self._subject
        if isinstance(subject, Process):
            return subject
        is_read = isinstance(subject, Job) or subject.kind == "stuck"
        return main_process(subject, self._processes()) if is_read else None

    def _read(self) -> None:
        clock = self._snapshot.clock
        due = self._read_at is None or abs(clock - self._read_at) >= REREAD_SECONDS
        if due and not self._reading and (process := self._main_process()):
            self._read_at, self._reading = clock, True
            start_worker(self, partial(self._fetch, process.id))

    async def _fetch(self, process: ProcessId) -> None:
        try:
            self._details = await in_thread(partial(self._actions.feed.details, process))
        except (BadInputError, RefusedError) as error:
            if isinstance(self._details, str):
                self._details = str(error)
        self._reading = False
        self.reload()


def _find_again(subject: Subject, snapshot: Snapshot) -> Subject | None:
    if isinstance(subject, Process):
        return next((p for p in snapshot.processes if p.pid == subject.pid and p.id == subject.id), None)
    peers: Sequence[Job | Finding] = snapshot.jobs if isinstance(subject, Job) else snapshot.findings
    return next((peer for peer in peers if peer.id == subject.id), None)
