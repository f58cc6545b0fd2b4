"""Reads something from a feed again and again, for as long as a screen shows it."""

from collections.abc import Callable
from typing import Generic, TypeVar

from textual.dom import DOMNode

from jobtop.errors import BadInputError, RefusedError
from jobtop_tui.ui.threads import in_thread
from jobtop_tui.ui.workers import start_worker

T = TypeVar("T")


class Poll(Generic[T]):
    """One read at a time, in a thread. Its result goes to `done`, or its error's text to `failed`."""

    def __init__(
        self, owner: DOMNode, read: Callable[[], T], done: Callable[[T], None], failed: Callable[[str], None]
    ) -> None:
        self._owner, self._read, self._done, self._failed = owner, read, done, failed
        self._reading = self._due = False

    def ask(self) -> None:
        self._due = True
        if not self._reading:
            self._reading = True
            start_worker(self._owner, self._run)

    async def _run(self) -> None:
        while self._due:
            self._due = False
            try:
                result = await in_thread(self._read)
            except (BadInputError, RefusedError) as error:
                self._failed(str(error))
            else:
                self._done(result)
        self._reading = False
