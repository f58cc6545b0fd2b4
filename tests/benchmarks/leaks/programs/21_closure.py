import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def recorder():
    seen = []

    def record(batch):
        seen.append(batch)

    return record


def main():
    record = recorder()
    for step in range(600):
        record(load(step)[:32].copy())
        time.sleep(0.1)


main()
