"""The GPU view: each GPU's history and who is on it, then its sensors and errors, then its processes."""

from collections import Counter
from collections.abc import Sequence

from jobtop.analysis.history import Histories, History
from jobtop.snapshot import Gpu, ProcessOnGpu, Snapshot
from jobtop.text import printable
from jobtop.units import format_duration, format_size
from jobtop_tui.drawing.gauges import Gauge
from jobtop_tui.drawing.gpu_figures import FIGURES, Figure
from jobtop_tui.drawing.gpu_notes import notes
from jobtop_tui.drawing.sparkline import Window, area, sparkline
from jobtop_tui.drawing.styled_text import Line, clip, crop, inset, joined, spread, width_of, with_background
from jobtop_tui.drawing.table import command_spans, rank_label

MAX_CHART_HEIGHT = 6
MAX_LISTED = 200  # the page is drawn again on every tick
_AMOUNT = len("1023M/180G")


def gpus_heading(snapshot: Snapshot) -> Line:
    models = Counter({gpu.index: gpu.name.partition(" MIG")[0] for gpu in snapshot.gpus}.values())
    facts = [", ".join(f"{count}× {name.removeprefix('NVIDIA ')}" for name, count in models.items())]
    if details := next((gpu.details for gpu in snapshot.gpus if gpu.details), None):
        versions = {"driver": details.driver, "CUDA": details.cuda}
        facts += [f"{name} {version}" for name, version in versions.items() if version]
        facts += ["persistence off"] * (details.persistent is False)
    return [
        (f" GPUs of {printable(snapshot.host)}", "strong"),
        (f"  {printable(' · '.join(facts))}", "muted"),
    ]


class GpusPage:
    """Draws the view once. `no_details` says why a GPU has no details."""

    def __init__(
        self, snapshot: Snapshot, histories: Histories, no_details: str, width: int, span: float | None = None
    ) -> None:
        self._snapshot, self._histories, self._no_details, self._width = (
            snapshot,
            histories,
            no_details,
            width,
        )
        pids = {pid for gpu in snapshot.gpus for pid in gpu.pids}
        self._processes = {process.pid: process for process in snapshot.processes if process.pid in pids}
        self._limits = {limit.name: limit for limit in snapshot.limits}
        self._label = max((len(gpu.label) for gpu in snapshot.gpus), default=0)
        self._buckets = max((width - 40) // 4, 4) if width < 100 else (width - 36) // 4
        self._window = Window.at(snapshot.clock, histories.start, self._buckets, span)

    def lines(self, height: int) -> list[Line]:
        gpus = self._snapshot.gpus
        if not gpus:
            return inset("jobtop sees no NVIDIA GPU here; `jobtop doctor` says why.", self._width, "muted")
        figures = [figure for figure in FIGURES if self._width >= figure.min_screen]
        sensors = self._sensors(figures) + notes(self._snapshot, figures, self._no_details, self._width)
        users = self._users()
        # The list of processes repeats what the charts have beside them, unless a GPU is shared.
        is_shared = any(len(gpu.processes or ()) > 1 for gpu in gpus)
        spare = height - 1 - len(sensors) - (len(users) + 2 if users else 1)
        if spare < len(gpus) and not is_shared and self._width >= 80:
            users = []
        chart_height = min(max(spare // len(gpus), 1), MAX_CHART_HEIGHT)
        charts = [self._chart_heading(), *(line for gpu in gpus for line in self._chart(gpu, chart_height))]
        gap: list[Line] = [[]] if len(charts) + len(sensors) + bool(users) < height else []
        return charts + gap + sensors + ([[], *users] if users else [])

    def _title(self, text: str) -> Line:
        return with_background([(text, "strong")], "job", self._width)

    def _chart_heading(self) -> Line:
        span = format_duration(self._window.span)
        memory = f"{'MEMORY':>{_AMOUNT}} {span:<{self._buckets}}"
        return self._title(f" {'':<{self._label}}{memory} {'UTIL':>5} {span:<{self._buckets}}  USED BY")

    def _chart(self, gpu: Gpu, height: int) -> list[Line]:
        label = (f" {gpu.label:<{self._label}}", "strong")
        if gpu.fault:
            return [[label, (f"  {printable(gpu.fault)}", "bad strong")]]
        gauge = Gauge(gpu.label, "", self._limits.get(gpu.label), gpu)
        memory = self._plot(self._histories.used(gpu.label), gpu.total, height)
        busy = self._plot(self._histories.utilization(gpu), 100, height)
        busy_style = "good"
        if gpu.instance is not None:  # it has no history of that, which leaves space for its size
            busy[-1], busy_style = (
                clip(f"MIG{printable(gpu.name).partition('MIG')[2]}", self._buckets + 1),
                "muted",
            )
        amount = gauge.amount if gauge.limit or gpu.unified else ""
        percent = "" if gpu.utilization is None else f"{gpu.utilization}%"
        lines: list[Line] = [
            [
                label if last else (" " * (self._label + 1), ""),
                (f"{amount * last:>{_AMOUNT}} ", ""),
                (memory[row], gauge.style),
                (f" {percent * last:>5} ", "" if gpu.utilization else "muted"),
                (busy[row].ljust(self._buckets + 2), busy_style),
            ]
            for row in range(height)
            for last in [row == height - 1]
        ]
        room = self._width - width_of(lines[0]) - 1
        beside = self._used_by(gpu, gauge.alerts()[-1], height, room)
        return [line + who for line, who in zip(lines, [[]] * (height - len(beside)) + beside, strict=True)]

    def _plot(self, history: History, top: int | None, height: int) -> list[str]:
        peaks = self._window.peaks(history)
        if height == 1:
            return [sparkline(peaks, top)]
        return area(peaks, (top or 0) * 8 * height / (8 * height - 2), height)  # clear of the chart above

    def _used_by(self, gpu: Gpu, alert: Line, height: int, width: int) -> list[Line]:
        """At most `height` lines, the largest process first."""
        uses = _largest_first(gpu)
        lines = [self._who(use) for use in uses[:height]] or [
            [("" if gpu.processes is None else "nobody", "muted")]
        ]
        more: Line = [(f"+{len(uses) - height}", "accent")] if len(uses) > height else []
        right = joined([more, alert], (" ", ""))
        lines[-1] = spread(lines[-1], [(" ", ""), *right] if right else [], width)
        return [crop(line, width) for line in lines]

    def _who(self, use: ProcessOnGpu) -> Line:
        if not (process := self._processes.get(use.pid or 0)):
            return [("a process out of sight", "muted")]
        owner = (f"{process.pid} {clip(printable(process.user), 8)} ", "muted")
        return [owner, *rank_label(process), *command_spans(process)]

    def _sensors(self, figures: Sequence[Figure]) -> list[Line]:
        cards = {gpu.index: gpu for gpu in self._snapshot.gpus}  # MIG instances share their card's figures
        label = len(f"GPU{max(cards)}")
        gap = " " * min(
            max((self._width - label - 2 - sum(it.width for it in figures)) // len(figures), 1), 3
        )

        def cell(figure: Figure, text: str) -> str:
            return gap + (text.ljust(figure.width) if figure.left else text.rjust(figure.width))

        lines = [self._title(" " * label + "".join(cell(figure, figure.title) for figure in figures))]
        for index, gpu in cards.items():
            spans = [(figure, figure.span(gpu) or ("", "")) for figure in figures]
            cells = [(cell(figure, printable(text)), style) for figure, (text, style) in spans]
            cells[0] = cells[0][0][1:], cells[0][1]
            cells = [(f"  {printable(gpu.fault)}", "muted")] if gpu.fault else cells
            lines.append([(f" {f'GPU{index}':<{label}}", "strong"), *cells])
        return lines

    def _users(self) -> list[Line]:
        lines: list[Line] = []
        uses = [(gpu, use) for gpu in self._snapshot.gpus for use in _largest_first(gpu)]
        for gpu, use in uses[:MAX_LISTED]:
            memory = "" if use.memory is None else format_size(use.memory)
            percent = "" if use.percent is None else f"{use.percent}%"
            figures = (f"{memory:>{_AMOUNT}} {percent:>5}  ", ""), (f"{use.role:<9}", "muted")
            lines.append([(f" {gpu.label:<{self._label}}", "strong"), *figures, *self._who(use)])
        if len(uses) > MAX_LISTED:
            lines.append([(f" and {len(uses) - MAX_LISTED:,} more", "muted")])
        title = self._title(f" {'':<{self._label}}{'MEMORY':>{_AMOUNT}} {'UTIL':>5}  TYPE     PROCESS")
        return [title, *lines] if lines else []


def _largest_first(gpu: Gpu) -> list[ProcessOnGpu]:
    return sorted(gpu.processes or (), key=lambda use: (use.role == "graphics", -(use.memory or 0)))
