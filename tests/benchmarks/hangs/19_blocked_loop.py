"""A coroutine blocks its own event loop on a result that only that loop can give."""

import asyncio


async def fetch():
    return 1


async def handle():
    return asyncio.run_coroutine_threadsafe(fetch(), asyncio.get_running_loop()).result()  # culprit


asyncio.run(handle())
