import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    pending = []
    for step in range(600):
        pending.append(np.tile(load(step), (3, 1)))
        if len(pending) == 35:
            pending.clear()
        time.sleep(0.1)


main()
