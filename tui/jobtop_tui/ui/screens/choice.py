"""A dialog that asks for one of a few choices."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import OptionList

from jobtop.text import printable
from jobtop_tui.ui.screens.base import BaseScreen

T = TypeVar("T")


class ChoiceDialog(ModalScreen[int], BaseScreen[int]):
    """A list to choose from. Its result is the index of the choice. Typing goes to the first match."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    def __init__(self, title: str, choices: Sequence[str], current: int) -> None:
        super().__init__()
        self._title, self._choices, self._current = title, choices, current
        self._typed = ""

    def compose(self) -> ComposeResult:
        options = OptionList(*(Content(printable(choice)) for choice in self._choices))
        options.border_title, options.highlighted = self._title, self._current
        yield options

    def on_key(self, event: events.Key) -> None:
        character = (event.character or "").casefold() * event.is_printable
        if character == "q" and not self._typed:
            self.dismiss()
        elif character:
            for typed in (self._typed + character, character):
                if (index := _first_match(self._choices, typed)) is not None:
                    self._typed, self.query_one(OptionList).highlighted = typed, index
                    break
        else:
            self._typed = ""

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)


def choose(
    app: App[Any], title: str, choices: Sequence[tuple[str, T]], current: T, chosen: Callable[[T], None]
) -> None:
    """Ask for one of some labelled values, and pass it to `chosen` unless the user backs out."""
    labels, values = zip(*choices, strict=True)
    dialog = ChoiceDialog(title, labels, values.index(current) if current in values else 0)
    app.push_screen(dialog, lambda index: None if index is None else chosen(values[index]))


def _first_match(labels: Sequence[str], typed: str) -> int | None:
    """The label with that word, or else with a word that starts so. A signal's name matches without SIG."""
    words = [
        label.casefold().replace(" sig", " ").split()[:2] + label.casefold().split()[:2] for label in labels
    ]
    matches = [n for n, some in enumerate(words) if any(word.startswith(typed) for word in some)]
    return min(matches, key=lambda n: typed not in words[n], default=None)
