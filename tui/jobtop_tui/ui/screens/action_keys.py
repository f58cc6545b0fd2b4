"""The action keys, and the dialog or screen that each opens."""

from collections.abc import Callable
from typing import Any

from textual.screen import Screen

from jobtop.errors import RefusedError
from jobtop.feed import Feed
from jobtop.snapshot import Snapshot
from jobtop_tui.drawing.action_targets import ActionTargets
from jobtop_tui.ui.screens.gc_state import GcState


class ActionScreens:
    def __init__(self, feed: Feed) -> None:
        self.feed, self.gc_state = feed, GcState(feed)

    def screen_for(
        self, action: str, snapshot: Snapshot, targets: Callable[[], ActionTargets]
    ) -> Screen[Any]:
        """The screen that an action key opens. `targets` may raise RefusedError."""
        if action == "reset":
            from jobtop_tui.ui.screens.metadata import MetadataScreen

            return MetadataScreen(self.feed, snapshot)
        if action == "gc":
            from jobtop_tui.ui.screens.gc import GcDialog

            return GcDialog(self.gc_state, targets())
        if action == "kill":
            from jobtop_tui.ui.screens.kill import KillDialog

            return KillDialog(self.feed, targets())
        if action == "save":
            from jobtop_tui.ui.screens.save import SaveDialog

            return SaveDialog(self.feed, snapshot, targets())
        raise RefusedError(f"the screen has no dialog for {action}")
