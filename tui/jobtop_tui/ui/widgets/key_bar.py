"""The bottom line: the keys that work here, or a message in their place."""

import unicodedata
from collections.abc import Callable, Sequence

from textual import events
from textual.keys import KEY_NAME_REPLACEMENTS

from jobtop.text import printable
from jobtop_tui.drawing.hints import Hint, fitting, hint_line
from jobtop_tui.drawing.styled_text import Line, paragraph
from jobtop_tui.ui.widgets.canvas import Canvas

MAX_LINES = 3  # the bar grows for a long message


class KeyBar(Canvas):
    def __init__(self, hints: Callable[[], Sequence[Hint]]) -> None:
        super().__init__(self._line)
        self._hints = hints
        self._shown: list[Hint] = []
        self._message: tuple[str, str] | None = None

    def say(self, text: str, style: str = "warn") -> None:
        """Show a message until the next one; an empty one brings the keys back."""
        self._message = (printable(text), style) if text else None
        self.styles.height = min(len(self._message_lines(self.size.width)), MAX_LINES) or 1
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        x = event.x
        for hint in self._shown:
            if (x := x - hint.width) < 0:
                self.app.simulate_key(_key_name(hint.key))
                return

    def _message_lines(self, width: int) -> list[Line]:
        return paragraph(self._message[0], width, self._message[1], (" ", "")) if self._message else []

    def _line(self, width: int, _: int) -> list[Line]:
        self._shown = [] if self._message else fitting(self._hints(), width)
        return self._message_lines(width) or [hint_line(self._shown)]


def _key_name(key: str) -> str:
    """Textual's name for a key, which for a punctuation mark comes from its name in Unicode."""
    if key[1:]:
        return "escape" if key == "esc" else key.lower()
    named = key if key.isalnum() else unicodedata.name(key).lower().replace(" ", "_").replace("-", "_")
    return KEY_NAME_REPLACEMENTS.get(named, named)
