"""`jobtop why`: says where a tree or a job waits, and what holds its growing memory."""

import shutil
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

import click

from jobtop.actions.base import Plan, Request
from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import MachineFeed
from jobtop.text import counted
from jobtop_tui.cli.machine import machine_feeds
from jobtop_tui.cli.options import REMOTE, Options, find_job, shared
from jobtop_tui.cli.output import confirm, echo, echo_json
from jobtop_tui.cli.param_types import PID, SECONDS, GivenPid

if TYPE_CHECKING:
    from jobtop.why import Answer, Part
    from jobtop_tui.drawing.styled_text import Line

MIN_COLUMNS, PIPE_COLUMNS = 60, 120
MIN_SECONDS, MAX_SECONDS = 0.5, 3600


@click.command("why")
@click.argument("pid", type=PID, required=False)
@click.option("--job", metavar="JOB", help="A whole job: an id such as slurm:48213, or a name.")
@click.option("--seconds", type=SECONDS, help="How long to watch.  [default: 1 for stacks, 6 for memory]")
@click.option(
    "--locals", "with_locals", is_flag=True, help="Also show the variables that differ between ranks."
)
@click.option("-y", "--yes", is_flag=True, help="Look at memory, and at variables, without asking.")
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@shared(*REMOTE)
@click.pass_obj
def command(
    options: Options,
    *,
    pid: GivenPid | None,
    job: str | None,
    seconds: float | None,
    with_locals: bool,
    yes: bool,
    as_json: bool,
) -> int:
    """Say where a tree or a job waits, and what holds its growing memory.

    Stacks are read without stopping the job. Looking at memory runs code in it, so that asks first.
    With --slurm-job and no PID, it merges the job over its nodes.
    """
    from jobtop import why
    from jobtop_tui.drawing.why import answer_lines

    if (pid is None) == (job is None) and not (pid is None and options.slurm_job):
        raise BadInputError("say what to look at with exactly one of PID and --job JOB")
    if seconds is not None and not MIN_SECONDS <= seconds <= MAX_SECONDS:
        raise BadInputError(f"--seconds must be from {MIN_SECONDS:g} to {MAX_SECONDS:g}")
    feeds, slurm_job = machine_feeds(options)
    if pid and feeds[1:]:
        raise BadInputError(
            f"a pid is on one host, and this is {len(feeds)}; name one with --host, or give --job"
        )
    if with_locals:
        feeds[0].admit("locals")
    parts, failures, read_only = _parts(feeds, pid, job or slurm_job or "", acts=yes)
    # A job that works spends the seconds on its memory, and one that waits spends them on its stacks.
    is_shortened = yes and not read_only and (seconds or 0) > why.STACK_SECONDS
    answer = why.look(parts, why.STACK_SECONDS if is_shortened else seconds)
    if is_shortened and answer.waits:
        answer = why.look(parts, seconds)
    answer.failures += failures
    if with_locals:
        _add_locals(answer, yes)
    elif yes and answer.are_alike and not read_only:
        _add_locals(answer, yes)
        # Nobody asked to see values, so only a count that singles out a rank is kept.
        answer.differences = [each for each in answer.differences or () if each.odd] or None
    may_count = not read_only and any(map(answer.for_census, parts))
    if may_count and (yes or (sys.stdin and sys.stdin.isatty() and not as_json)):
        _add_memory(answer, seconds, yes)
    elif yes and not read_only:
        answer.memory = []
    if as_json:
        echo_json(_as_json(answer))
    else:
        # The sentence stays on one line, for grep and for logs.
        lines = answer_lines(answer, _columns(), _hints(answer, may_count and not yes, read_only), False)
        echo(answer.summary, *_as_text(lines, options))
    if not (answer.groups or answer.memory):
        return 3
    return int(bool(answer.failures))


def _parts(
    feeds: Sequence[MachineFeed], pid: GivenPid | None, job: str, *, acts: bool
) -> tuple[list["Part"], list[str], bool]:
    """The processes on each host, why a host has none, and whether all are read-only."""
    from jobtop.analysis.jobs.lookup import id_to_act_on
    from jobtop.why import Part, on_each, sort_out, with_descendants

    def choose(feed: MachineFeed) -> tuple[Part, bool]:
        root = feed.find(*pid) if pid else None
        snapshot, host = feed.settled(0), feed.host_name if feeds[1:] else None
        if root:
            chosen = with_descendants([p for p in snapshot.processes if p.id == root], snapshot.processes)
            if not chosen:
                raise BadInputError(f"pid {root.pid} has ended, or is a thread of the kernel")
            return Part(feed, chosen, host), snapshot.read_only
        try:
            pids = set((named := find_job(snapshot, job)).pids)
        except BadInputError as error:
            raise BadInputError(f"{feed.host_name}: {error}" if feed.host_name else str(error)) from None
        if acts:
            id_to_act_on(named, job)
        return Part(feed, tuple(p for p in snapshot.processes if p.pid in pids), host), snapshot.read_only

    found, failures = sort_out(on_each(feeds, choose))
    return [part for part, _ in found], failures, all(read_only for _, read_only in found)


def _add_locals(answer: "Answer", yes: bool) -> None:
    from jobtop.actions.locals import WARNING, LocalsRequest

    def question(plans: list[Any]) -> str:
        echo(WARNING, err=True)
        return f"Read the local variables of {_targets(plans)}?"

    requests = [(part, LocalsRequest(ids)) for part in answer.parts if (ids := answer.for_locals(part))]
    if not requests:
        answer.notes.append("No variables: no process is in code of its own.")
    _act(answer, "variables", requests, None if yes else question, answer.add_locals)


def _add_memory(answer: "Answer", seconds: float | None, yes: bool) -> None:
    from jobtop.actions import heap

    def question(plans: list[Any]) -> str:
        warnings = dict.fromkeys(
            target.warning for plan in plans for target in plan.targets if target.warning
        )
        echo(f"So far: {answer.summary}.", *(f"Warning: {warning}." for warning in warnings), err=True)
        return f"Run code in {_targets(plans)} for about {plans[0].seconds:g}s, to see what holds memory?"

    requests = [
        (part, heap.HeapRequest(ids, seconds or heap.SECONDS))
        for part in answer.parts
        if (ids := answer.for_census(part))
    ]
    _act(answer, "census", requests, None if yes else question, answer.add_memory)


def _act(
    answer: "Answer",
    what: str,
    requests: Sequence[tuple["Part", Request[Any]]],
    question: Callable[[list[Any]], str] | None,
    add: Callable[["Part", Any], None],
) -> None:
    """Plan on every host, ask once, and add the outcomes. A refusal only becomes a note."""
    from jobtop.why import on_each

    results = on_each(requests, lambda item: item[0].feed.plan(item[1]))
    plans = [
        (part, plan) for (part, _), plan in zip(requests, results, strict=True) if isinstance(plan, Plan)
    ]
    try:
        if plans and question:
            part, plan = plans[0]
            confirm(cast("MachineFeed", part.feed), plan, question([plan for _, plan in plans]))
    except RefusedError as refusal:
        results, plans = [refusal], []
    outcomes = on_each(plans, lambda item: item[0].feed.apply(item[1]))
    for (part, _), outcome in zip(plans, outcomes, strict=True):
        if not isinstance(outcome, Exception):
            add(part, outcome)
    answer.notes += (
        f"No {what}: {error}." for error in (*results, *outcomes) if isinstance(error, Exception)
    )


def _targets(plans: list[Any]) -> str:
    return counted(sum(len(plan.targets) for plan in plans), "process")


def _hints(answer: "Answer", may_count: bool, read_only: bool) -> tuple[str, ...]:
    hints = []
    if answer.are_alike and answer.differences is None and not read_only:
        hints.append("They are all at one place; --locals shows which variables differ between them.")
    may_leak = answer.groups and (answer.growing or not answer.waits)
    if may_count and may_leak and answer.memory is None and not answer.notes:
        hints.append("--yes also runs code in the job, to see whether its memory grows and what holds it.")
    return tuple(hints)


def _columns() -> int:
    return max(MIN_COLUMNS, shutil.get_terminal_size((PIPE_COLUMNS, 0)).columns)


def _as_text(lines: list["Line"], options: Options) -> list[str]:
    from jobtop_tui.drawing.glyphs import to_ascii
    from jobtop_tui.drawing.styled_text import text_of

    texts = [text_of(line).rstrip() for line in lines]
    return list(map(to_ascii, texts)) if options.wants_ascii else texts


def _as_json(answer: "Answer") -> dict[str, object]:
    import msgspec

    from jobtop.analysis.stacks.merge import Member

    def listed(members: list[Member]) -> dict[str, object]:
        return {
            "pids": [member.process.pid for member in members],
            "ranks": sorted({rank for member in members if (rank := member.process.rank) is not None}),
            "hosts": [member.host for member in members] if members[0].host else None,  # one for each pid
        }

    return {
        "summary": answer.summary,
        "stacks": [
            {
                **listed(group.members),
                "threads": list(
                    dict.fromkeys(placed.thread.name for placed in group.placed if placed.thread.name)
                ),
                "still": group.still,
                "wait": None if group.thread.wait == "unknown" else group.thread.wait,
                "frames": [{"file": f.file, "line": f.line, "function": f.function} for f in group.frames],
            }
            for group in answer.groups
        ],
        "memory": answer.memory
        and [{**msgspec.to_builtins(memory), "host": member.host} for member, memory in answer.memory],
        "locals": answer.differences
        and [
            {
                "file": it.file,
                "function": it.function,
                "name": it.name,
                "values": [{"value": value, **listed(members)} for value, members in it.values.items()],
            }
            for it in answer.differences
        ],
        "unread": [{"pid": m.process.pid, "host": m.host, "reason": m.stacks.reason} for m in answer.unread],
        "notes": [*answer.failures, *answer.notes],
    }
