"""The tables of a process's threads and of its open files."""

from collections import Counter

from jobtop.on_request import Descriptors, Threads, ThreadUse
from jobtop.text import counted, printable
from jobtop.units import format_size
from jobtop_tui.drawing.columns import BY_TITLE, STATES
from jobtop_tui.drawing.optional_columns import cpu_time
from jobtop_tui.drawing.styled_text import Line, cell_len, clip, inset, paragraph, with_background

_WAITS = {
    "disk": "a disk",
    "timer": "a timer",
    "signal": "a signal",
    "child": "a child to end",
    "lock": "a lock or another thread",
    "file-lock": "a file lock",
    "connection": "a connection",
    "input": "standard input",
    "read": "a read",
    "write": "a write",
    "poll": "one of its descriptors",
}


def thread_lines(now: Threads, before: Threads | None, width: int) -> list[Line]:
    """The busiest first. CPU% is since `before`, and blank without it."""
    earlier = {(it.tid, it.start_time): it.cpu_seconds for it in before.threads} if before else {}

    def percent(thread: ThreadUse) -> float | None:
        if not before or now.clock <= before.clock:
            return None
        used = thread.cpu_seconds - earlier.get((thread.tid, thread.start_time), 0)
        return min(100 * used / (now.clock - before.clock), 100)

    states = Counter(thread.state for thread in now.threads).most_common()
    summary = f"{counted(len(now.threads), 'thread')}: {', '.join(f'{n:,} {state}' for state, n in states)}"
    titles = f" {'TID':>7} {'NAME':<15} {'STATE':<9} CPU%   TIME CORE  WAITS FOR"
    lines = [*inset(summary, width), with_background([(titles, "strong")], "heading", width)]
    for thread in sorted(now.threads, key=lambda it: (-(percent(it) or 0), -it.cpu_seconds, it.tid)):
        name = clip(printable(thread.name), 15)
        cpu, style = BY_TITLE["CPU%"].cell(percent(thread), now.clock)
        lines.append(
            [
                (f" {thread.tid:>7} ", "muted"),
                (name + " " * (16 - cell_len(name)), ""),
                (f"{thread.state:<10}", STATES[thread.state][1]),
                (f"{cpu:>4} ", style),
                (f"{cpu_time(thread.cpu_seconds):>6} {thread.core:>4}  ", ""),
                (_WAITS.get(thread.wait, ""), "muted"),
            ]
        )
    return lines


def descriptor_lines(descriptors: Descriptors, width: int) -> list[Line]:
    listed = descriptors.listed
    kinds = ", ".join(f"{n:,} {kind}" for kind, n in Counter(it.kind for it in listed).most_common())
    some = f", of which the lowest {len(listed):,} are listed" * (len(listed) < descriptors.count)
    summary = counted(descriptors.count, "descriptor") + some + (kinds and f": {kinds}")
    titles = f" {'FD':>5} MODE {'KIND':<9} OFFSET  NAME"
    lines = [*inset(summary, width), with_background([(titles, "strong")], "heading", width)]
    for it in listed:
        offset = "" if it.offset is None else format_size(it.offset)
        lead = f" {it.number:>5} {it.access:<4} {clip(printable(it.kind), 9):<9} {offset:>6}  "
        lines += paragraph(printable(it.target), max(width - 1, len(lead) + 20), lead=(lead, "muted"))
    return lines
