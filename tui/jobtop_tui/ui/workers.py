"""Starts Textual workers that may be cancelled before they have begun."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from textual.dom import DOMNode


def start_worker(owner: DOMNode, work: Callable[[], Awaitable[None]], *, exclusive: bool = False) -> None:
    """Start a worker from an async function. A coroutine that never ran would print a warning."""
    owner.run_worker(cast("Any", work), exclusive=exclusive)
