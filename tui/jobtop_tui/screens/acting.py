"""The action keys: which there are, whether they are allowed, and the dialog that each opens."""

from collections import defaultdict
from typing import Any

from textual.app import App

from jobtop.feed import Feed
from jobtop.sample import ProcessId
from jobtop.snapshot import Snapshot
from jobtop_tui.drawing.selection import Selection
from jobtop_tui.drawing.verdicts import ACTION_KEYS
from jobtop_tui.widgets.key_bar import Hint

OFFERED = ("kill",)


class Actions:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.collections: defaultdict[ProcessId, list[float]] = defaultdict(list)  # by the snapshots' clock

    def allowed(self, snapshot: Snapshot) -> dict[str, bool]:
        return dict.fromkeys(OFFERED, not snapshot.read_only)

    def hints(self, snapshot: Snapshot, *, on_processes: bool = False) -> list[Hint]:
        actions = {
            name: ok for name, ok in self.allowed(snapshot).items() if name != "reset" or not on_processes
        }
        return [Hint(*ACTION_KEYS[name], allowed) for name, allowed in actions.items()]

    def open(self, app: App[Any], action: str, snapshot: Snapshot, selection: Selection) -> None:
        """Raises RefusedError."""
        from jobtop_tui.screens.kill import KillDialog

        app.push_screen(KillDialog(self.feed, selection))
