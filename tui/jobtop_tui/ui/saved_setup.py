"""The columns and the order that the user chose. They have a file of their own, apart from the config."""

import contextlib
import os
from pathlib import Path
from typing import Any

import msgspec
import platformdirs
from msgspec import Struct

from jobtop.background import in_time
from jobtop_tui.drawing.columns import BY_TITLE
from jobtop_tui.drawing.main_view import MainView

WAIT_SECONDS = 0.5  # a home can lie on a mount that hangs
MAX_BYTES = 1 << 16


class Setup(Struct, frozen=True):
    columns: dict[str, bool] = {}  # by title, where the user overrode the default
    sort: str | None = None
    reverse: bool = False
    flat: bool = False
    cores: bool = False

    def sorted_by(self, title: str | None, reverse: bool = False) -> "Setup":
        """The setup in another order. An optional column is shown too, or the order would make no sense."""
        shown = {title: True} if title and title not in BY_TITLE else {}
        return msgspec.structs.replace(self, sort=title, reverse=reverse, columns=self.columns | shown)

    def arrange(self, view: MainView) -> None:
        """Give a view these columns and this order. A title that this version lacks is passed over."""
        known = BY_TITLE
        if self.columns or view.columns:  # the default screen imports none of this
            from jobtop_tui.drawing.optional_columns import ALL_COLUMNS, ALWAYS_SHOWN

            known = ALL_COLUMNS
            chosen = (it for it in known.values() if it.title in self.columns and it not in ALWAYS_SHOWN)
            view.columns = {column: self.columns[column.title] for column in chosen}
        order = view.row_list.view._replace(
            sort=known.get(self.sort or ""), reverse=self.reverse, flat=self.flat
        )
        if order != view.row_list.view:
            view.set_view(order)


class SetupFile:
    """No fault of this file stops the screen. Fields that a newer jobtop wrote are kept."""

    def __init__(self) -> None:
        self._fields: dict[str, Any] = {}
        self._hangs = False

    def load(self) -> tuple[Setup, str]:
        """The saved setup, or else the default one and a sentence that says why."""
        try:
            self._fields = msgspec.json.decode(in_time(WAIT_SECONDS, _read), type=dict[str, Any])
            return msgspec.convert(self._fields, Setup), ""
        except (ValueError, msgspec.DecodeError, RecursionError):
            return Setup(), "The saved setup (screen.json) is damaged, so this is the default one."
        except (FileNotFoundError, NotADirectoryError, RuntimeError):  # the last: the user has no home
            return Setup(), ""
        except OSError as error:
            return Setup(), f"The saved setup cannot be read: {self._reason(error)}."

    def save(self, setup: Setup) -> str:
        """Returns a sentence if it fails."""
        self._fields |= msgspec.to_builtins(setup)
        data = msgspec.json.format(msgspec.json.encode(self._fields)) + b"\n"
        try:
            if self._hangs:
                raise TimeoutError
            in_time(WAIT_SECONDS, lambda: _write(data))
        except (OSError, RuntimeError) as error:
            return f"This lasts until you quit, since it cannot be saved: {self._reason(error)}."
        return ""

    def _reason(self, error: Exception) -> str:
        self._hangs = isinstance(error, TimeoutError)
        return "your home does not answer" if self._hangs else str(getattr(error, "strerror", error))


def _path() -> Path:
    return platformdirs.user_state_path("jobtop") / "screen.json"


def _read() -> str:
    with _path().open(encoding="utf-8-sig") as file:
        return file.read(MAX_BYTES)


def _write(data: bytes) -> None:
    path = _path()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(6).hex()}")  # nodes share homes, so a pid is not unique
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
