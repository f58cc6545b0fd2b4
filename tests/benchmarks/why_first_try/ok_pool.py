"""A pool works through slow tasks."""
import time
from concurrent.futures import ProcessPoolExecutor
def work(n):
    time.sleep(0.2)
    return sum(range(50_000))
if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        while True:
            list(pool.map(work, range(10)))
