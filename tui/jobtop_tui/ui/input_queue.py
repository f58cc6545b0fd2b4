"""Gives the app one key or click at a time, each once the one before has had its effect.

Textual routes a whole burst by the screen and the focus of that moment. So later keys would go to a dialog
that has closed, or to one that has no widgets yet.
"""

import asyncio
import time
from collections import deque

from textual import events
from textual.app import App
from textual.command import CommandPalette
from textual.message import Message
from textual.widget import Widget

from jobtop_tui.ui.workers import start_worker

QUIET_TURNS = 3  # of the event loop; a handler that is under way may take a turn or two to post its message
MAX_WAIT = 2  # seconds, so that a widget that is never idle cannot lock the keyboard


class PlanShown(Message):
    """Says that a plan has just appeared, so no key or click that already waits can be consent to it."""


class InputQueue:
    def __init__(self, app: App[None]) -> None:
        self._app = app
        self._waiting: deque[events.Event] = deque()
        self._released: events.Event | None = None
        self._busy = False

    def admit(self, event: events.Event) -> bool:
        """Whether to handle an event now. If not, it is posted again when its turn has come."""
        if event.is_forwarded or not isinstance(event, events.InputEvent | events.Paste):
            return True
        if event is self._released:
            return True
        self._waiting.append(event)
        if not self._busy:
            self._busy = True
            start_worker(self._app, self._release_all)
        return False

    def drop_presses(self) -> None:
        self._waiting = deque(event for event in self._waiting if not _is_press(event))

    async def _release_all(self) -> None:
        while self._waiting:
            await self._wait_until_idle()
            if self._waiting:
                self._released = self._waiting.popleft()
                self._app.post_message(self._released)
        self._busy = False

    async def _wait_until_idle(self) -> None:
        deadline, quiet = time.monotonic() + MAX_WAIT, 0
        while quiet < QUIET_TURNS and time.monotonic() < deadline:
            await asyncio.sleep(0.005 if (searching := self._awaits_search()) else 0)
            quiet = 0 if searching or self._has_work() else quiet + 1

    def _has_work(self) -> bool:
        app = self._app
        widgets = *app.screen_stack, *app.screen.walk_children(Widget)
        return bool(app.message_queue_size) or any(
            it.message_queue_size or not it.is_mounted for it in widgets
        )

    def _awaits_search(self) -> bool:
        """Whether a press must wait for the palette to find the matches for all that was typed before it."""
        screen = self._app.screen
        return (
            isinstance(screen, CommandPalette)
            and bool(self._waiting and _is_press(self._waiting[0]))
            and any(worker.node is screen and not worker.is_finished for worker in self._app.workers)
        )


def _is_press(event: events.Event) -> bool:
    return isinstance(event, events.MouseDown | events.MouseUp) or (
        isinstance(event, events.Key) and event.key == "enter"
    )
