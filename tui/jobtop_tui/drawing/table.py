"""Lays the columns out for a width, and draws a row."""

import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from jobtop.snapshot import BATCH_KINDS, Job, Process, Snapshot
from jobtop.text import command_line, counted, printable
from jobtop.units import format_duration
from jobtop_tui.drawing.columns import BLANK, BY_TITLE, COLUMNS, Column, Layout, age
from jobtop_tui.drawing.rows import Row
from jobtop_tui.drawing.styled_text import Line, cell_len, clip, crop, joined, width_of
from jobtop_tui.drawing.view import View

MAX_COMMAND = 1000  # no terminal is wider, and a command line can be megabytes long
MIN_COMMAND = 20  # chosen columns take the sparklines' place before they leave less than this
MIN_FOR_INTERPRETER = 28  # in less, a tree, a rank and "python" leave no room for the script
_PYTHON = re.compile(r"^python[\d.]* (?:-[uBOsE]+ )*(?=[^-])")
_INTERPRETERS = ("python", "julia", "bash", "sh")
_GENERIC_NAMES = ("pt_main_thread", "pt_elastic", "MainThread")  # PyTorch and Node give these to any program
_HELPER = re.compile(r" -c '(?:import sys; )?from multiprocessing\.(\w+) import ")
_AGE, _COMMAND = BY_TITLE["AGE"], BY_TITLE["COMMAND"]

Sparklines = tuple[str, str]  # memory, then GPU memory


class Table(NamedTuple):
    width: int
    columns: tuple[tuple[Column[Any], int], ...]
    buckets: int  # a sparkline's width; 0 for none
    gap: str  # after each column
    scroll: int = 0  # from 1, the character at which whole commands start; 0 shows short ones, in their tree

    @classmethod
    def of(cls, snapshot: Snapshot, width: int, highest_pid: int, sparklines: bool = True) -> "Table":
        layout = Layout(snapshot, width, highest_pid)
        kept = tuple((column, size) for column in COLUMNS if (size := column.width(layout)))
        buckets = 0 if width < 64 or not sparklines else 5 if layout.room < 100 else 10
        return cls(width, kept, buckets, " " if layout.room < 140 else "  ")

    def with_columns(self, chosen: Mapping[Column[Any], bool], layout: Layout) -> "Table":
        """The table with the columns that the user has turned on or off."""
        if not chosen:
            return self
        default = dict(self.columns)
        shown = (it for it in dict.fromkeys((*COLUMNS, *chosen)) if chosen.get(it, it in default))
        table = self._replace(columns=tuple((it, size) for it in shown if (size := it.wide_width(layout))))
        return (
            table
            if table.command_width >= min(MIN_COMMAND, self.command_width)
            else table._replace(buckets=0)
        )

    @property
    def command_width(self) -> int:
        return self.width + len(_COMMAND.title + self.gap) - width_of(self.heading(View()))

    def _has_sparkline(self, column: Column[Any]) -> bool:
        # A narrow screen needs the space for GPU% and ON.
        return bool(self.buckets and column.sparkline) and (column.sparkline != "gpu" or self.width >= 90)

    def heading(self, view: View, span: float = 0) -> Line:
        line: Line = [(" ", "")]
        for column, width in (*self.columns, (_COMMAND, len(_COMMAND.title))):
            arrow = " " if column is not view.sort else "▴" if view.reverse else "▾"
            title = column.title.ljust(width) if column.left else column.title.rjust(width)
            line.append((title + arrow + self.gap[1:], "accent strong" if column is view.sort else "strong"))
            if self._has_sparkline(column):
                line.append(
                    ((format_duration(span) if span >= 1 else "").ljust(self.buckets) + self.gap, "muted")
                )
        return line

    def column_at(self, x: int) -> Column[Any]:
        for column, width in self.columns:
            x -= width + len(self.gap)
            if self._has_sparkline(column):
                x -= self.buckets + len(self.gap)
            if x <= 0:
                return column
        return _COMMAND

    def line(self, row: Row, clock: float, sparklines: Sparklines = ("", ""), tagged: bool = False) -> Line:
        is_zombie = not row.job and all(process.state == "zombie" for process in row.processes)
        line: Line = [("●", "accent") if tagged else (" ", "")]
        title_width = sum(width + len(self.gap) for column, width in self.columns if column.under_job_title)
        if row.job:
            line += _job_title(row.job, row, title_width)
        for column, width in self.columns:
            if row.job and column.under_job_title:
                continue
            value = column.of_job(row.job) if row.job else column.of_processes(row.figures)
            text, style = BLANK if is_zombie and column.blank_for_zombies else column.cell(value, clock)
            text = clip(text, width)
            fill = " " * (width - cell_len(text))
            line.append((text + fill + self.gap if column.left else fill + text + self.gap, style))
            if self._has_sparkline(column):
                on_gpu = column.sparkline == "gpu"
                sparkline = sparklines[on_gpu]
                style = "gpu" if on_gpu else "memory" if sparkline.strip(" ▁") else "faint"
                line.append((sparkline.ljust(self.buckets) + self.gap, style))
        available, flags = self.width - width_of(line), _flags(row)
        if row.job:
            with_age = all(column is not _AGE for column, _ in self.columns)
            return line + crop(
                joined([flags, _job_note(row.job, title_width, clock, with_age, row)]),
                available,
            )
        if self.scroll:
            rest = whole_command(row.processes[0])[self.scroll - 1 :]
            count = f"{len(row.processes)}× " * (len(row.processes) > 1)
            return line + crop([(count, "accent"), (rest[:MAX_COMMAND], "")], available)
        flags = [("  ", ""), *flags] if flags else []
        command = _command(row, narrow=self.width < 100, script_first=available < MIN_FOR_INTERPRETER)
        return line + crop(crop(command, available - width_of(flags)) + flags, available)


@functools.lru_cache(128)  # a row whose figures move is drawn again at each tick
def _short_command(command: tuple[str, ...]) -> str:
    """The command line, without the folder of its program or of its script."""
    words = [word[:MAX_COMMAND] for word in command[: MAX_COMMAND // 2]]
    for index, word in enumerate(words[:2]):
        is_path = word.startswith("/") and " " not in word
        if is_path and (index == 0 or words[0].startswith(_INTERPRETERS)):
            words[index] = word.rpartition("/")[2] or word
    return command_line(words)[:MAX_COMMAND]


def _command(row: Row, narrow: bool, script_first: bool) -> Line:
    process = row.processes[0]
    line: Line = [("".join(f"{level} " for level in row.branch[::3]) if narrow else row.branch, "faint")]
    if row.open is False:
        line.append(("▸ ", "accent"))
    line += [] if row.rank_is_above else rank_label(process)
    if len(row.processes) > 1:
        line.append((f"{'▾ ' * bool(row.open)}{len(row.processes)}× ", "accent"))
    (start, style), *rest = command_spans(process)
    line += [(_PYTHON.sub("", start) if script_first else start, style), *rest]
    if names := dict.fromkeys(printable(wrapper.name) for wrapper in row.wrappers):
        line.append((f"  with {', '.join(names)}", "muted"))
    return line


def whole_command(process: Process) -> str:
    return command_line(process.command) or printable(process.name)


def rank_label(process: Process) -> Line:
    return [] if process.rank is None else [(f"rank {process.rank} ", "accent")]


def command_spans(process: Process) -> Line:
    return named_command(process.name, process.command, "bad" if process.state == "zombie" else "")


def named_command(name: str, command: tuple[str, ...], style: str = "") -> Line:
    name = printable(name)
    short = _short_command(command) or name
    if name in short or name in _GENERIC_NAMES:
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


def _title_fits(job: Job, title_width: int) -> bool:
    return cell_len(printable(job.name)) <= title_width - 3


def _job_title(job: Job, row: Row, title_width: int) -> Line:
    """The job's name. One that is cut short here starts its note, whole."""
    title = clip(printable(job.name[:MAX_COMMAND]), title_width - 3)
    return [
        ("▾ " if row.open else "▸ ", "accent"),
        (title + " " * (title_width - 2 - cell_len(title)), "muted" if row.is_idle else "strong"),
    ]


def _folder_end(folder: str) -> str:
    """The last two parts of a folder, where runs differ."""
    parts = folder.split("/")
    return printable(folder if len(parts) <= 3 else "/".join(parts[-2:])) + "/" * (folder != "/")


def _job_note(job: Job, title_width: int, clock: float, with_age: bool, row: Row) -> Line:
    name_is_shared = row.name_is_shared and not row.is_idle
    scheduled = job.kind in ("pod", "container", "clearml")
    is_batch = job.kind in BATCH_KINDS  # an array's tasks share a folder, which must not push the id out
    notes = [
        "only shells or wrappers" if row.is_idle and job.name != "jobtop" else "",
        printable(job.id) if is_batch else "",
        _folder_end(job.folder) if job.folder and name_is_shared else "",
        printable(job.namespace or ""),
        printable(job.id) if (scheduled or name_is_shared) and not is_batch else "",
        f"up {age(job.start_time, clock)}" if with_age else "",
        counted(len(job.pids), "process"),
        printable(job.user),
    ]
    name: Line = [] if _title_fits(job, title_width) else [(printable(job.name[:MAX_COMMAND]), "strong")]
    return joined([name, [(" · ".join(filter(None, notes)), "muted")]])
