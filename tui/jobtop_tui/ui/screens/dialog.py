"""What every dialog shares: a frame, text that scrolls, and buttons with the focus on Cancel."""

from collections.abc import Iterable
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button

from jobtop.text import printable
from jobtop_tui.drawing.styled_text import Line
from jobtop_tui.ui.screens.base import BaseScreen
from jobtop_tui.ui.widgets.pager import Pager

ResultT = TypeVar("ResultT")


class _Button(Button):
    def on_click(self, event: events.Click) -> None:
        # The first click of two may have brought this button under the pointer, with a plan not yet read.
        if event.chain > 1 and self.id == "apply":
            event.prevent_default()


def button(label: str, action: str, *, danger: bool = False) -> Button:
    """A button that runs the dialog's action of this name, which is also its id."""
    return _Button(Content(label), id=action, classes="danger" if danger else "", compact=True)


def _marked(label: str) -> Content:
    """A label. One that starts with its key has that set apart, or "a auto-GC off" would read as words."""
    return Content(label).stylize("bold underline", 0, 1) if label[1:2] == " " else Content(label)


class Dialog(ModalScreen[ResultT | None], BaseScreen[ResultT | None]):
    """The base of dialogs. A subclass gives `lines` and `buttons`, and calls `reload` after a change."""

    AUTO_FOCUS = "#cancel"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "cancel", show=False),
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
    ]

    def __init__(self, title: str, *, destructive: bool = False) -> None:
        super().__init__(classes="destructive" if destructive else "")
        self._frame = Vertical(id="frame")
        self._frame.border_title = Content(printable(title))
        self.body = Pager(self.lines, id="body")

    def lines(self, width: int) -> list[Line]:
        raise NotImplementedError

    def buttons(self) -> Iterable[Button]:
        """The buttons that follow Cancel."""
        return ()

    @property
    def host(self) -> str | None:
        """The name of the remote host that this dialog acts on, or None for this machine."""
        return next(
            (name for screen in self.app.screen_stack if (name := getattr(screen, "host_name", None))), None
        )

    def compose(self) -> ComposeResult:
        self._frame.border_subtitle = Content(f"on {self.host}") if self.host else None
        with self._frame:
            yield self.body
            yield Horizontal(button("Cancel", "cancel"), *self.buttons(), id="buttons")

    def reload(self, **labels: str | None) -> None:
        """Draw the text again, and relabel buttons by their actions. None hides a button."""
        for action, label in labels.items():
            target = self.query_one(f"#{action}", Button)
            if label is None and self.focused is target:
                self.set_focus(self.query_one("#cancel"))
            target.display = label is not None
            target.label = _marked(printable(label or ""))
            target.refresh(layout=True)
        self.body.reload(layout=True)

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        if event.button.display:
            await self.run_action(str(event.button.id))

    def on_key(self, event: events.Key) -> None:
        self.body.press(event.key)

    def action_cancel(self) -> None:
        self.dismiss(None)
