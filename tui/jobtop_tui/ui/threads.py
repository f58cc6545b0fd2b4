"""Calls a feed from daemon threads, so that a call that hangs holds up neither the screen nor quitting."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from jobtop.feed import Feed
from jobtop.snapshot import Snapshot

T = TypeVar("T")


def in_thread(call: Callable[[], T]) -> "asyncio.Future[T]":
    """Run a call in a thread. Unlike `asyncio.to_thread`, it starts at once and does not delay exit."""
    try:
        return _start(call)
    except RuntimeError:  # a runaway forker has used up the tasks, which is when a kill is needed most
        return _start(call, here=True)


def _start(call: Callable[[], T], *, here: bool = False) -> "asyncio.Future[T]":
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:  # noqa: BLE001 (raised again in the caller)
            future.set_exception(error)

    if here:
        run()
    else:
        threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(future)


async def pump(feed: Feed, show: Callable[[Snapshot], None]) -> None:
    """Show each snapshot until the feed ends or this is cancelled. A slow screen skips to the latest."""
    loop, updated, stopped = asyncio.get_running_loop(), asyncio.Event(), threading.Event()
    latest: deque[Snapshot] = deque(maxlen=1)

    def read() -> None:
        for snapshot in feed.snapshots():
            if stopped.is_set():
                return
            latest.append(snapshot)
            loop.call_soon_threadsafe(updated.set)

    reading = _start(read)
    reading.add_done_callback(lambda _: updated.set())
    try:
        while latest or not reading.done():
            if latest:
                show(latest.pop())
            if not reading.done():
                await updated.wait()
                updated.clear()
        reading.result()
    finally:
        stopped.set()
        reading.cancel()
