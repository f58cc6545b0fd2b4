import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    epoch = [np.tile(load(0), (2, 1)) for _ in range(100)]
    for step in range(600):
        if step % 100 == 0:
            epoch.clear()
        epoch.append(np.tile(load(step), (2, 1)))
        time.sleep(0.1)


main()
