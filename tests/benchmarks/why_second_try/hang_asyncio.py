import asyncio
async def embed(i):
    if i == 5:
        raise ValueError("bad row")
    await asyncio.sleep(0.01)
async def worker(q):
    while True:
        i = await q.get()
        await embed(i)
        q.task_done()
async def main():
    q = asyncio.Queue()
    workers = [asyncio.create_task(worker(q)) for _ in range(3)]
    for i in range(20):
        q.put_nowait(i)
    await q.join()  # culprit: main
asyncio.run(main())
