"""The answer to why a process, a job or a finding waits or grows, with the dialogs for a closer look."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from textual.binding import Binding, BindingType
from textual.widgets import Button

from jobtop import why
from jobtop.actions.base import Plan, Request
from jobtop.actions.heap import HeapPlan, HeapRequest
from jobtop.actions.locals import WARNING, LocalsRequest
from jobtop.config import Config
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.snapshot import Finding, Job, Process, Snapshot
from jobtop.text import counted, printable
from jobtop.why import Answer, Part
from jobtop_tui.drawing.action_targets import targets_of, titles_of
from jobtop_tui.drawing.hints import Hint
from jobtop_tui.drawing.styled_text import Line, inset
from jobtop_tui.drawing.why import answer_lines
from jobtop_tui.ui.input_queue import PlanShown
from jobtop_tui.ui.screens.dialog import Dialog, button
from jobtop_tui.ui.screens.text_page import TextPage
from jobtop_tui.ui.threads import in_thread
from jobtop_tui.ui.workers import start_worker

if TYPE_CHECKING:
    from jobtop.remote.host import Host

PROGRESS_SECONDS = 0.5

_Planned = list[tuple[Part, Plan[Any]]]


def why_screen(feed: Feed, snapshot: Snapshot, subject: Job | Finding | tuple[Process, ...]) -> "WhyScreen":
    """The screen for a job, a finding or some processes. Raises RefusedError if it has no process."""
    processes = {process.pid: process for process in snapshot.processes}
    jobs = {job.id: job for job in snapshot.jobs if job.kind != "system"}
    # A rank's wait makes sense only beside those of the other ranks.
    if isinstance(subject, Finding):
        subject = jobs.get(subject.job or "", subject)
    elif isinstance(subject, tuple) and subject[0].rank is not None:
        subject = jobs.get(subject[0].job, subject)
    targets = targets_of(subject, processes)
    chosen = targets.processes if targets.job else why.with_descendants(targets.processes, snapshot.processes)
    return WhyScreen(targets.title, lambda: ([Part(feed, chosen)], []), snapshot.read_only)


def why_over_hosts(hosts: "Sequence[Host]", job: str, config: Config) -> "WhyScreen":
    """The screen for one job, merged over its nodes."""
    from jobtop.remote.feed import RemoteFeed

    def part_on(host: "Host") -> Part:
        feed = RemoteFeed(config, host, streaming=False)
        if not (processes := tuple(p for p in feed.settled(0).processes if p.job == job)):
            raise BadInputError(f"{host.name}: {job} has no process there")
        return Part(feed, processes, host.name)

    return WhyScreen(job, lambda: why.sort_out(why.on_each(hosts, part_on)), config.read_only)


def _apply(plans: Sequence[tuple[Part, Plan[Any]]]) -> list[Any]:
    return why.on_each(plans, lambda item: item[0].feed.apply(item[1]))


class WhyScreen(TextPage):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "memory", show=False),
        Binding("v", "variables", show=False),
        Binding("w", "look", show=False),
    ]

    def __init__(
        self, title: str, find_parts: Callable[[], tuple[Sequence[Part], Sequence[str]]], read_only: bool
    ) -> None:
        """`find_parts` runs in a thread, and gives the processes on each host and why a host has none."""
        super().__init__()
        self._title, self._find_parts, self._read_only = title, find_parts, read_only
        self.answer: Answer | None = None
        self._problem = ""
        self._progress: tuple[str, float] | None = None  # what is under way, and since when
        self._applying: _Planned = []

    def on_mount(self) -> None:
        self.set_interval(PROGRESS_SECONDS, lambda: self.reload() if self._progress else None)
        self.action_look()

    def on_unmount(self) -> None:
        # Nobody would see the end of a census, and it slows the job.
        stops = [(part, plan.stopping()) for part, plan in self._applying if isinstance(plan, HeapPlan)]
        if stops:
            in_thread(partial(_apply, stops))

    def heading(self) -> Line:
        return [(f" why: {printable(self._title)}  ", "strong")]

    def lines(self, width: int) -> list[Line]:
        lines: list[Line] = []
        if self._progress:
            text, began = self._progress
            lines += [*inset(f"{text}… {time.monotonic() - began:.0f}s", width, "accent"), []]
        if self._problem:
            lines += inset(self._problem, width - 1, "warn")
        return lines + (answer_lines(self.answer, width, self._advice(self.answer)) if self.answer else [])

    def hints(self) -> list[Hint]:
        if self._progress:
            return []
        offered = {"m": ("memory", self._census_requests()), "v": ("variables", self._locals_requests())}
        keys = [Hint(key, label, allowed=not self._read_only) for key, (label, can) in offered.items() if can]
        return [*keys, Hint("w", "look again")]

    def action_look(self) -> None:
        def look() -> Answer:
            parts, failures = self._find_parts()
            answer = why.look(parts)
            answer.failures += failures
            return answer

        def show(answer: Answer) -> None:
            self.answer = answer

        self._start("Reading stacks", look, show)

    def action_memory(self) -> None:
        if self.answer:
            self._ask("Look at memory", "Counting objects", self._census_requests(), self.answer.add_memory)

    def action_variables(self) -> None:
        if self.answer:
            self._ask("Read variables", "Reading variables", self._locals_requests(), self.answer.add_locals)

    def _census_requests(self) -> list[tuple[Part, Request[Any]]]:
        if not (answer := self.answer):
            return []
        return [(part, HeapRequest(ids)) for part in answer.parts if (ids := answer.for_census(part))]

    def _locals_requests(self) -> list[tuple[Part, Request[Any]]]:
        if not (answer := self.answer) or sum(len(answer.for_locals(part)) for part in answer.parts) < 2:
            return []
        return [(part, LocalsRequest(ids)) for part in answer.parts if (ids := answer.for_locals(part))]

    def _advice(self, answer: Answer) -> tuple[str, ...]:
        if self._read_only or self._progress:
            return ()
        if answer.are_alike and answer.differences is None:
            return ("They are all at one place; v shows which variables differ between them.",)
        if answer.memory is None and (answer.growing or not answer.waits) and self._census_requests():
            return ("m looks for what holds its memory, and asks first.",)
        return ()

    def _ask(
        self,
        title: str,
        progress: str,
        requests: list[tuple[Part, Request[Any]]],
        add: Callable[[Part, Any], None],
    ) -> None:
        if self._progress or not requests or not self.is_active or not (answer := self.answer):
            return

        def show(plans: _Planned, outcomes: list[Any]) -> None:
            answer.notes = [f"{error}." for error in outcomes if isinstance(error, Exception)]
            for (part, _), outcome in zip(plans, outcomes, strict=True):
                if not isinstance(outcome, Exception):
                    add(part, outcome)

        def confirmed(plans: _Planned | None) -> None:
            if plans:
                seconds = f" for about {plan.seconds:g}s" if isinstance(plan := plans[0][1], HeapPlan) else ""
                self._applying = plans
                self._start(progress + seconds, partial(_apply, plans), partial(show, plans))

        self.app.push_screen(ConsentDialog(title, requests), confirmed)

    def _start(self, progress: str, work: Callable[[], Any], show: Callable[[Any], None]) -> None:
        async def run() -> None:
            try:
                show(await in_thread(work))
            except (BadInputError, RefusedError) as error:
                self._problem = str(error)
            self._progress, self._applying = None, []
            self.reload()

        if not self._progress:
            self._progress, self._problem = (progress, time.monotonic()), ""
            self.reload()
            start_worker(self, run)


class ConsentDialog(Dialog[_Planned]):
    """Shows the plans for a closer look, one for each host, and returns them if the user agrees."""

    def __init__(self, title: str, requests: list[tuple[Part, Request[Any]]]) -> None:
        super().__init__(title)
        self._requests = requests
        self._plans: _Planned | None = None
        self._refusals: list[str] = []

    def buttons(self) -> Iterable[Button]:
        return (button("", "apply"),)

    def on_mount(self) -> None:
        self.reload(apply=None)
        start_worker(self, self._plan)

    def lines(self, width: int) -> list[Line]:
        if self._plans is None:
            return inset("Finding the targets…", width, "muted")
        plans: list[Any] = [plan for _, plan in self._plans]
        count = counted(sum(len(plan.targets) for plan in plans), "process")
        texts = []
        if plans and isinstance(plans[0], HeapPlan):
            targets = [target for plan in plans for target in plan.targets]
            texts += [
                (f"Code will run in {count} for about {plans[0].seconds:g}s, and count objects.", "strong")
            ]
            texts += [
                (f"Warning: {text}.", "warn") for text in dict.fromkeys(t.warning for t in targets) if text
            ]
            texts.append(("", ""))
            for (part, _), plan in zip(self._plans, plans, strict=True):
                titles, on = titles_of(part.processes), f" on {part.host}" if part.host else ""
                texts += [(f"{titles[target.process]}{on}: {target.how}", "") for target in plan.targets]
            texts += [(reason, "muted") for plan in plans for reason in plan.skipped]
        elif plans:
            texts += [(f"The local variables of {count} will be read.", "strong"), (WARNING, "warn")]
        texts += [(refusal, "warn") for refusal in self._refusals]
        return [line for text, style in texts for line in inset(text, width, style)]

    def action_apply(self) -> None:
        if self._plans:
            self.dismiss(self._plans)

    async def _plan(self) -> None:
        results = await in_thread(partial(why.on_each, self._requests, lambda it: it[0].feed.plan(it[1])))
        pairs = zip(self._requests, results, strict=True)
        self._plans = [(part, plan) for (part, _), plan in pairs if isinstance(plan, Plan)]
        self._refusals = [str(error) for error in results if isinstance(error, Exception)]
        self.reload(apply="Look" if self._plans else None)
        self.app.post_message(PlanShown())
