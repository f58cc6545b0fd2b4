"""Starts Textual workers that may be cancelled before they have begun."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from textual.dom import DOMNode


def start_worker(owner: DOMNode, work: Callable[[], Awaitable[None]], *, exclusive: bool = False) -> None:
    """It takes an async function, since Python warns on the terminal of a coroutine that never ran."""
    owner.run_worker(cast("Any", work), exclusive=exclusive)
