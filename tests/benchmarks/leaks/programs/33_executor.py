import concurrent.futures
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def upload(batch):
    time.sleep(0.5)


def main():
    pool = concurrent.futures.ThreadPoolExecutor(1)
    for step in range(600):
        pool.submit(upload, load(step)[:60].copy())
        time.sleep(0.1)


main()
