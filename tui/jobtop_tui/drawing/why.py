"""Draws the answer of `why`: one sentence, and the evidence below it."""

import os
from collections.abc import Iterator

from jobtop.actions.heap import ProcessMemory
from jobtop.analysis.stacks.calls import (
    MIN_WAKES,
    collective_of,
    in_idle_loop,
    join_of,
    name_of,
    own_frame,
    place_of,
)
from jobtop.analysis.stacks.merge import Group, Member, Role
from jobtop.analysis.stacks.wording import WAITS, awaited_by, named, who
from jobtop.sample.stacks import Frame
from jobtop.text import counted, printable
from jobtop.why import Answer
from jobtop_tui.drawing.labelled_fields import heading
from jobtop_tui.drawing.styled_text import Line, inset, paragraph

MAX_GROUPS, MAX_FRAMES, MAX_DIFFERENCES, MAX_MEMORIES = 12, 8, 12, 4
NAME_WIDTH = 28
TASKS = "Waiting tasks are on no stack. From Python 3.14, `python -m asyncio pstree PID` shows them."


def answer_lines(
    answer: Answer, width: int, hints: tuple[str, ...] = (), with_summary: bool = True
) -> list[Line]:
    leaks = any(memory.found for _, memory in answer.memory or ())
    is_wrong = leaks or answer.waits or answer.growing or not answer.groups
    lines = (
        inset(answer.summary, width - 1, "warn strong" if is_wrong else "good strong") if with_summary else []
    )
    for text in (*answer.failures, *answer.notes):
        lines += inset(text, width - 1, "warn")
    for hint in hints:
        lines += inset(hint, width - 1, "accent")
    memory, stacks = memory_lines(answer, width), [*variable_lines(answer, width), *_stacks(answer, width)]
    return lines + (memory + stacks if leaks else stacks + memory) + _unread(answer, width)


def memory_lines(answer: Answer, width: int) -> list[Line]:
    if not answer.memory:
        return []
    telling = [entry for entry in answer.memory if entry[1].cause != "none"]
    lines = heading("memory", width)
    remedies: set[str | None] = {None}
    for member, memory in telling[:MAX_MEMORIES]:
        lines += _memory(member, memory, width)
        if memory.remedy not in remedies:
            remedies.add(memory.remedy)
            lines += _indented(memory.remedy or "", width, "good")
    if rest := [member for member, _ in telling[MAX_MEMORIES:]]:
        lines += inset(f"{named(rest)}: see --json", width, "muted")
    if steady := [member for member, memory in answer.memory if memory.cause == "none"]:
        lines += inset(f"{named(steady)}: no steady growth", width, "muted")
    return lines


def variable_lines(answer: Answer, width: int) -> list[Line]:
    if answer.differences is None:
        return []
    lines = heading("variables that differ", width)
    for difference in answer.differences[:MAX_DIFFERENCES]:
        text = printable(f"{difference.function}: {difference}")
        lines += paragraph(text, width - 1, "strong" if difference.odd else "", (" ", ""))[:3]
    if not answer.differences:
        lines += inset("None, among processes that are in the same function.", width, "muted")
    return lines


def _memory(member: Member, memory: ProcessMemory, width: int) -> list[Line]:
    lines = inset(f"{named([member])}: {memory.summary}", width - 1, "strong")
    return lines + [line for text in memory.evidence for line in _indented(text, width, "")]


def _indented(text: str, width: int, style: str) -> list[Line]:
    return paragraph(printable(text), width - 1, style, ("   ", ""))


def _stacks(answer: Answer, width: int) -> list[Line]:
    if not answer.groups:
        return []
    shown = [group for group in answer.groups if group.role < Role.LAUNCHER][:MAX_GROUPS] or answer.groups[:1]
    lines = heading("stacks", width)
    for group in shown:
        lines += inset(f"{who(group)}: {_state(group)}", width - 1, "strong")
        lines += _frames(group, width)
        if group.still and in_idle_loop(group.thread):
            lines += _indented(TASKS, width, "muted")
    if rest := answer.groups[len(shown) :]:
        count = counted(sum(len(group.placed) for group in rest), "other thread")
        which = "idle, or launching the others" if rest[0].role >= Role.LAUNCHER else "see --json"
        lines += inset(f"and {count} ({which})", width, "muted")
    return lines


def _state(group: Group) -> str:
    thread = group.thread
    cpu = f", {thread.cpu_percent:.0f}% CPU" if (thread.cpu_percent or 0) >= 1 else ""
    if not group.still:
        return f"moving{cpu}"
    if thread.wait in {"running", "stopped"}:
        return f"{thread.wait} in one place{cpu}"
    waiting = f"waiting {awaited_by(thread)}".rstrip()
    if (thread.wakes or 0) >= MIN_WAKES:  # it polls, or does light steps between the looks
        return f"{waiting} at every look, but woke {thread.wakes} times{cpu}"
    return f"still, {waiting}{cpu}"


def _frames(group: Group, width: int) -> Iterator[Line]:
    """The program's own frames, with the library frames that say what it called. The rest are counted."""
    frames, place = group.frames, place_of(group.frames)
    called = frames[frames.index(place) - 1] if place and place != frames[0] else None
    telling = {place, *frames[:1], collective_of(group.thread) or join_of(group.thread) or called}
    shown = [frame for frame in frames if frame in telling or not (frame.library and own_frame(frames))]
    for frame in shown[:MAX_FRAMES]:
        style = "accent" if frame == place else "muted" if frame.library else ""
        name = printable(frame.function if len(frame.function) <= NAME_WIDTH else name_of(frame))
        where = printable(f"{_path(frame, width - max(len(name), NAME_WIDTH) - 11)}:{frame.line}")
        yield [(f"   {name:<{NAME_WIDTH}} ", style), (where, style)]
    if len(shown) > MAX_FRAMES:
        yield [(f"   and {counted(len(frames) - MAX_FRAMES, 'more frame')}", "muted")]


def _path(frame: Frame, width: int) -> str:
    """A file's path, with as many of its folders as fit. A library's is given as it is imported."""
    parts = frame.file.split("/")
    if frame.library:
        roots = [
            n for n, part in enumerate(parts) if part.endswith("-packages") or part.startswith("python3")
        ]
        parts = parts[roots[-1] + 1 :] if roots else parts
    while len("/".join(parts)) > width and parts[1:]:
        del parts[0]
    return "/".join(parts) or os.path.basename(frame.file)


def _unread(answer: Answer, width: int) -> list[Line]:
    """The processes with no stack, less the shells that only wait for the others."""
    by_reason: dict[str, list[Member]] = {}
    for member in answer.unread:
        read = member.stacks
        if read.python or not (read.wait == "child" or member.program.role in {"shared", "wrapper"}):
            waits = f", and waits for {WAITS[read.wait]}" if read.wait in WAITS and not read.python else ""
            by_reason.setdefault(f"({member.process.name}): {read.reason}{waits}", []).append(member)
    if not by_reason or (not answer.groups and len(answer.members) == 1):
        return []
    texts = [f"{named(members)} {reason}" for reason, members in by_reason.items()]
    return heading("no stack", width) + [
        line for text in texts[:MAX_GROUPS] for line in inset(text, width - 1)
    ]
