"""The page of every limit."""

from jobtop.snapshot import Snapshot
from jobtop_tui.drawing.limits import limits_page
from jobtop_tui.drawing.styled_text import Line
from jobtop_tui.ui.screens.text_page import TextPage


class LimitsPage(TextPage):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self._snapshot = snapshot

    def show(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.reload()

    def heading(self) -> Line:
        return [(" Limits", "strong"), ("  used memory is what the kernel cannot reclaim", "muted")]

    def lines(self, width: int) -> list[Line]:
        return limits_page(self._snapshot, width)
