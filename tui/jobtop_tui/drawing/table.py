"""Lays the columns out for a width, and draws a row."""

import re
from typing import NamedTuple

from jobtop.snapshot import Job, Process, Snapshot
from jobtop.text import command_line, counted, printable
from jobtop.units import format_duration
from jobtop_tui.drawing import columns, row_values
from jobtop_tui.drawing.columns import AGE, COLUMNS, COMMAND, CPU, GPU, MEMORY, PID, STATE, USER, Column
from jobtop_tui.drawing.rows import Row, View
from jobtop_tui.drawing.styled_text import Line, cell_len, clip, crop, joined, width_of

MAX_COMMAND = 1000  # no terminal is wider, and a command line can be megabytes long
_INTERPRETERS = ("python", "julia", "bash", "sh")
_EMPTY_NAMES = ("pt_main_thread", "pt_elastic", "MainThread")  # PyTorch and Node give these to any program
_HELPER = re.compile(r" -c '(?:import sys; )?from multiprocessing\.(\w+) import ")
_LEAD = (PID, USER, STATE)  # a job's row has its name here instead


Sparks = tuple[str, str]  # of memory, and of GPU memory


class Table(NamedTuple):
    width: int
    columns: tuple[tuple[Column, int], ...]
    buckets: int  # of a sparkline; 0 for none
    gap: str  # after each column

    @classmethod
    def of(cls, snapshot: Snapshot, width: int, highest_pid: int, sparklines: bool = True) -> "Table":
        widths = {column: column.width for column in COLUMNS if column is not COMMAND}
        widths[PID] = max(PID.width, len(str(highest_pid)))
        users = max((cell_len(printable(user)) for user in {job.user for job in snapshot.jobs}), default=0)
        widths[USER] = USER.width if width < 100 else max(8, min(users, 12))
        if any(job.limit for job in snapshot.jobs):
            widths[MEMORY] = len("≤46.9/128G") + (width >= 100)
        needless = {GPU: not snapshot.gpus, AGE: width < 100, USER: width < 72, CPU: width < 56}
        kept = tuple((column, size) for column, size in widths.items() if not needless.get(column))
        buckets = 0 if width < 64 or not sparklines else 5 if width < 100 else 10
        return cls(width, kept, buckets, " " if width < 140 else "  ")

    def heading(self, view: View, span: float = 0) -> Line:
        line: Line = [(" ", "")]
        for column, width in (*self.columns, (COMMAND, len(COMMAND.title))):
            arrow = " " if column is not view.sort else "▴" if view.reverse else "▾"
            title = column.title.ljust(width) if column.left else column.title.rjust(width)
            line.append((title + arrow + self.gap[1:], "accent strong" if column is view.sort else "strong"))
            if self.buckets and column in (MEMORY, GPU):
                line.append((format_duration(span).ljust(self.buckets) + self.gap, "muted"))
        return line

    def column_at(self, x: int) -> Column:
        for column, width in self.columns:
            x -= width + len(self.gap)
            if self.buckets and column in (MEMORY, GPU):
                x -= self.buckets + len(self.gap)
            if x <= 0:
                return column
        return COMMAND

    def line(self, row: Row, clock: float, sparks: Sparks = ("", ""), tagged: bool = False) -> Line:
        shown = row_values.of_job(row.job) if row.job else row_values.of_processes(row.processes)
        line: Line = [("●", "accent") if tagged else (" ", "")]
        lead = sum(width + len(self.gap) for column, width in self.columns if column in _LEAD)
        if row.job:
            line += _job_title(row.job, bool(row.open), lead)
        for column, width in self.columns:
            if row.job and column in _LEAD:
                continue
            text, style = column.cell(shown, clock)
            text = clip(text, width)
            fill = " " * (width - cell_len(text))
            line.append((text + fill + self.gap if column.left else fill + text + self.gap, style))
            if self.buckets and (column is MEMORY or column is GPU):
                spark = sparks[column is GPU]
                style = "gpu" if column is GPU else "memory" if spark.strip(" ▁") else "faint"
                line.append((spark.ljust(self.buckets) + self.gap, style))
        room, flags = self.width - width_of(line), _flags(row)
        if row.job:
            with_age = all(column is not AGE for column, _ in self.columns)
            return line + crop(joined([flags, _job_note(row.job, lead, clock, with_age, row.namesake)]), room)
        flags = [("  ", ""), *flags] if flags else []
        return line + crop(crop(_command(row, narrow=self.width < 100), room - width_of(flags)) + flags, room)


def _short_command(command: tuple[str, ...]) -> str:
    """The command line, without the folder of its program or of its script."""
    words = [word[:MAX_COMMAND] for word in command[: MAX_COMMAND // 2]]
    for index, word in enumerate(words[:2]):
        is_path = word.startswith("/") and " " not in word
        if is_path and (index == 0 or words[0].startswith(_INTERPRETERS)):
            words[index] = word.rpartition("/")[2] or word
    return command_line(words)[:MAX_COMMAND]


def _command(row: Row, narrow: bool) -> Line:
    process = row.processes[0]
    line: Line = [("".join(f"{level} " for level in row.branch[::3]) if narrow else row.branch, "faint")]
    if row.open is False:
        line.append(("▸ ", "accent"))
    if len(row.processes) > 1:
        line.append((f"{'▾ ' * bool(row.open)}{len(row.processes)}× ", "accent"))
    return line + command_spans(process)


def command_spans(process: Process) -> Line:
    return named_command(process.name, process.command, "bad" if process.state == "zombie" else "")


def named_command(name: str, command: tuple[str, ...], style: str = "") -> Line:
    name = printable(name)
    short = _short_command(command) or name
    if name in short or name in _EMPTY_NAMES:
        if not (helper := _HELPER.search(short)):
            return [(short, style)]
        name = f"mp.{helper[1]}"  # their commands differ only beyond a narrow screen's edge
    return [(f"{name} ", style), (f" {short}", "muted")]  # a worker that named itself, but kept its command


def _flags(row: Row) -> Line:
    one = len(row.processes) == 1 and not row.hidden
    flags: list[Line] = [[(f"+{row.hidden}", "accent")]] if row.hidden else []
    for count, word in ((row.zombies, "ZOMBIE"), (row.orphans, "ORPHAN")):
        if count and not (row.job and row.open):
            flags.append([(word if one else counted(count, word).upper(), "alarm")])
    return joined(flags, (" ", ""))


def _title_fits(job: Job, lead: int) -> bool:
    return cell_len(printable(job.name)) <= lead - 3


def _job_title(job: Job, is_open: bool, lead: int) -> Line:
    kind = {"tree": "job", "launch": "job", "run": "job"}.get(job.kind, job.kind)
    title = clip(printable(job.name) if _title_fits(job, lead) else kind, lead - 3)
    return [("▾ " if is_open else "▸ ", "accent"), (title + " " * (lead - 2 - cell_len(title)), "strong")]


def _job_note(job: Job, lead: int, clock: float, with_age: bool, namesake: bool) -> Line:
    scheduled = job.kind in ("slurm", "pod", "container", "clearml")
    notes = [
        printable(job.id) if scheduled or namesake else "",
        f"up {columns.age(job.start_time, clock)}" if with_age else "",
        counted(len(job.pids), "process"),
        printable(job.user),
    ]
    name: Line = [] if _title_fits(job, lead) else [(printable(job.name[:MAX_COMMAND]), "strong")]
    return joined([name, [(" · ".join(filter(None, notes)), "muted")]])
