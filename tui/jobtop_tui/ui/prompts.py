"""What is typed on the main screen's last line. None is an Input, so that no fast key reaches a binding."""

from collections.abc import Callable

from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.search import Search

MAX_TEXT = 200
_STEPS = {"f3": 1, "down": 1, "shift+f3": -1, "f15": -1, "up": -1}  # some terminals send Shift-F3 as F15


class Prompt:
    text = ""
    is_open = True

    def label(self) -> str:
        raise NotImplementedError

    def changed(self) -> None:
        raise NotImplementedError

    def press(self, key: str, character: str) -> bool:
        """Take a key, with its character if that is printable. Returns whether the key is used up."""
        self.is_open = key not in ("enter", "escape")
        edits = {"backspace": self.text[:-1], "escape": "", "ctrl+u": ""}
        self.set_text(edits.get(key, self.text + character))
        return True

    def set_text(self, text: str) -> None:
        if (text := text[:MAX_TEXT]) != self.text:
            self.text = text
            self.changed()


class FilterPrompt(Prompt):
    def __init__(self, text: str, apply: Callable[[str], None]) -> None:
        self.text, self._apply = text, apply

    def label(self) -> str:
        return f"Filter: {self.text}█   enter keeps it, esc clears it"

    def changed(self) -> None:
        self._apply(self.text)

    def press(self, key: str, character: str) -> bool:
        if key in ("up", "down"):
            self.is_open = False
            return False
        return super().press(key, character)


class SearchPrompt(Prompt):
    def __init__(self, main_view: MainView, earlier: str) -> None:
        """`earlier` is the last search, which the key for the next match repeats."""
        self._search, self.earlier = Search(main_view), earlier
        self._found = 0, 0

    def label(self) -> str:
        if not self.text:
            again = f"F3 finds {self.earlier[:20]!r} again, " if self.earlier else ""
            return f"Search: █   {again}F4 filters instead"
        place = "{} of {}".format(*self._found) if self._found[1] else "no match"
        return f"Search: {self.text}█   {place}   ↓ next, ↑ previous, enter stays, esc goes back"

    def changed(self) -> None:
        if self.text:
            self._found = self._search.find(self.text)
        else:
            self._search.undo()

    def press(self, key: str, character: str) -> bool:
        if key == "f4":
            self.set_text("")
            self.is_open = False
            return False
        if key in _STEPS and (text := self.text or self.earlier):
            self.text, self._found = text, self._search.find(text, _STEPS[key])
        elif key in ("enter", "escape"):
            self.earlier = self.text or self.earlier
        return super().press(key, character)


class PidPrompt(Prompt):
    """Any key but a digit ends it and then does its usual work, so that `1234k` opens the kill dialog."""

    def __init__(self, main_view: MainView, digit: str) -> None:
        self._search = Search(main_view)
        self.set_text(digit)

    def label(self) -> str:
        return f"Go to pid: {self.text}█   esc goes back"

    def changed(self) -> None:
        if self.text.isdecimal():
            self._search.find_pid(int(self.text))
        else:
            self._search.undo()
            self.is_open = False

    def press(self, key: str, character: str) -> bool:
        if character.isdecimal() or key in ("backspace", "escape", "ctrl+u"):
            return super().press(key, character)
        self.is_open = False
        return False
