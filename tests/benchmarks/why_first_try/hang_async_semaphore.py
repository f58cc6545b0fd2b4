"""A semaphore is not released after an error."""
import asyncio
async def request(limit, n):
    await limit.acquire()  # culprit
    if n % 3 == 0:
        return None
    limit.release()
async def main():
    limit = asyncio.Semaphore(2)
    await asyncio.gather(*(request(limit, n) for n in range(20)))
asyncio.run(main())
