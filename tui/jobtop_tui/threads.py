"""Calls a feed from daemon threads, so that neither the screen nor quitting ever waits for it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from jobtop.feed import Feed
from jobtop.snapshot import Snapshot

T = TypeVar("T")


async def in_thread(call: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, whose threads Python waits for at exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:  # noqa: BLE001 (raised again in the caller)
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


async def pump(feed: Feed, show: Callable[[Snapshot], None]) -> None:
    """Show each snapshot until the feed ends or this is cancelled. A slow screen skips to the latest."""
    loop, stopped = asyncio.get_running_loop(), threading.Event()
    latest: list[Snapshot] = []

    def show_latest() -> None:
        if latest and not stopped.is_set():
            show(latest.pop())

    def read() -> None:
        for snapshot in feed.snapshots():
            if stopped.is_set():
                return
            latest[:] = [snapshot]
            loop.call_soon_threadsafe(show_latest)

    try:
        await in_thread(read)
    finally:
        stopped.set()
