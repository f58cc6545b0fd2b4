import asyncio

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


async def handle(never, step):
    payload = load(step)[:48].copy()
    await never.wait()
    return payload.sum()


async def main():
    never = asyncio.Event()
    for step in range(600):
        asyncio.ensure_future(handle(never, step))
        await asyncio.sleep(0.1)


asyncio.run(main())
