"""The dialog that adds a folder to those watched for metadata files."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label, OptionList

from jobtop.errors import BadInputError, RefusedError
from jobtop.feed import Feed
from jobtop.text import counted, printable
from jobtop_tui.ui.screens.base import BaseScreen
from jobtop_tui.ui.threads import in_thread
from jobtop_tui.ui.workers import start_worker


class WatchFolderDialog(ModalScreen[str], BaseScreen[str]):
    """Asks for a folder. Its result is that folder, once the feed watches it."""

    CSS_PATH = "watch_folder.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", show=False),
        Binding("down", "app.focus_next", show=False),
    ]

    def __init__(self, feed: Feed, suggestions: Mapping[str, int]) -> None:
        super().__init__()
        self._feed, self._suggestions = feed, suggestions

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title = "Watch a folder"
            yield Input(placeholder="Its path", compact=True)
            yield Label(id="error", markup=False)
            if self._suggestions:
                yield Label("Or one that a running job works in (↓):")
                labels = (
                    f"{folder}  ({counted(count, 'file')})" for folder, count in self._suggestions.items()
                )
                yield OptionList(*(Content(printable(label)) for label in labels), compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if folder := event.value.strip():
            start_worker(self, partial(self._add, folder), exclusive=True)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        start_worker(self, partial(self._add, list(self._suggestions)[event.option_index]), exclusive=True)

    async def _add(self, folder: str) -> None:
        try:
            await in_thread(partial(self._feed.watch_metadata, folder))
        except (BadInputError, RefusedError) as error:
            self.query_one("#error", Label).update(printable(str(error)))
        else:
            self.dismiss(folder)
