"""A dialog that asks for one of a few choices."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import OptionList

from jobtop.text import printable
from jobtop_tui.ui.screens.base import BaseScreen


class ChoiceDialog(ModalScreen[int], BaseScreen[int]):
    """A list to choose from. Its result is the index of the choice."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss", show=False)]

    def __init__(self, title: str, choices: Sequence[str], current: int) -> None:
        super().__init__()
        self._title, self._choices, self._current = title, choices, current

    def compose(self) -> ComposeResult:
        options = OptionList(*(Content(printable(choice)) for choice in self._choices))
        options.border_title, options.highlighted = self._title, self._current
        yield options

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)
