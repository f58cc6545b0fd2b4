"""Tasks wait for tasks that are queued behind them in the same pool."""

import time
from concurrent.futures import ThreadPoolExecutor


def shard(number):
    time.sleep(0.1)
    return pool.submit(abs, number).result()  # culprit


with ThreadPoolExecutor(2) as pool:
    print(list(pool.map(shard, range(2))))
