"""The base class of the screens that can be closed."""

from typing import TypeVar

from textual.await_complete import AwaitComplete
from textual.screen import Screen

ResultT = TypeVar("ResultT")


class BaseScreen(Screen[ResultT]):
    """A screen that closes only while it is on top, and cancels its workers when it does.

    Textual's `dismiss` closes whichever screen is on top, and lets workers outlive the widgets.
    """

    def dismiss(self, result: ResultT | None = None) -> AwaitComplete:
        if not self.is_active:
            return AwaitComplete()
        self.workers.cancel_node(self)
        return super().dismiss(result)
