"""The use of each CPU, in the most detailed form that fits: bars, then numbers, then one cell a core."""

import math
from collections.abc import Callable, Iterable

from jobtop.on_request import Core
from jobtop_tui.drawing.styled_text import Line, Span, inset

MIN_SECONDS = 0.2  # CPU time moves in steps of 10 ms, so a shorter time gives mostly rounding
BAR_CELLS = 18  # for a core's number, its bar and its percentage
_LEVELS = "▁▂▃▄▅▆▇█"

Use = tuple[int, float | None]  # a core's number, and the share of it in use


class CoreMeters:
    def __init__(self) -> None:
        self._last: dict[int, Core] = {}
        self._use: list[Use] = []
        self.problem = ""

    def update(self, cores: Iterable[Core]) -> None:
        before, use = self._last, dict(self._use)
        self._last, self._use, self.problem = {}, [], ""
        for core in cores:
            old = before.get(core.number, core)
            if (passed := core.total - old.total) >= MIN_SECONDS:
                use[core.number] = min(max((core.busy - old.busy) / passed, 0), 1)
            self._last[core.number] = old if 0 <= passed < MIN_SECONDS else core
            self._use.append((core.number, use.get(core.number)))

    def lines(self, width: int, height: int) -> list[Line]:
        if self.problem:
            return inset(f"No CPU for each core: {self.problem}.", width - 1, "muted")
        use, max_lines = self._use, max(height // 6, 1)
        if not use:
            return []
        digits = len(str(use[-1][0]))
        if len(use) <= (across := width // BAR_CELLS) * max_lines:
            across = math.ceil(len(use) / math.ceil(len(use) / across))
            size = min(width // across, 40) - digits - len("   100% ")
            bars = [[(f" {number:>{digits}} ", "muted"), *_bar(share, size)] for number, share in use]
            return [
                [span for bar in bars[n : n + across] for span in bar] for n in range(0, len(use), across)
            ]
        room = width - len(" cpu ") - digits
        if len(use) <= (across := room // 4 // 8 * 8) * max_lines:
            return _grid(use, across, digits, lambda _, share: (f" {_percent(share)}", _style(share)))
        return _grid(use, max(room // 9 * 8, 8), digits, _cell)


def _grid(use: list[Use], across: int, digits: int, draw: Callable[[int, float | None], Span]) -> list[Line]:
    return [
        [
            (f" cpu {use[first][0]:>{digits}}", "muted"),
            *(draw(index, share) for index, (_, share) in enumerate(use[first : first + across])),
        ]
        for first in range(0, len(use), across)
    ]


def _cell(index: int, share: float | None) -> Span:
    level = "?" if share is None else _LEVELS[round(share * (len(_LEVELS) - 1))]
    return " " * (index % 8 == 0) + level, _style(share)


def _bar(share: float | None, size: int) -> Line:
    filled = round((share or 0) * size)
    return [
        ("━" * filled, "good"),
        ("·" * (size - filled), "faint"),
        (f" {_percent(share)}% ", _style(share)),
    ]


def _percent(share: float | None) -> str:
    return "  ?" if share is None else f"{share * 100:3.0f}"


def _style(share: float | None) -> str:
    return "muted" if (share or 0) < 0.05 else "" if (share or 0) < 0.5 else "good"
