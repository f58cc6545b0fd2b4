"""A producer outruns its consumer."""
import asyncio, os
async def produce(queue):
    while True:
        await queue.put({"image": os.urandom(120_000), "token": "hunter2-VALUE"})  # culprit
        await asyncio.sleep(0.04)
async def consume(queue):
    while True:
        await queue.get()
        await asyncio.sleep(0.5)
async def main():
    queue = asyncio.Queue()
    await asyncio.gather(produce(queue), consume(queue))
asyncio.run(main())
