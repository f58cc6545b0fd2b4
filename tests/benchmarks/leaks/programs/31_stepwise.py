import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    snapshots = []
    for step in range(600):
        batch = load(step)
        if step % 25 == 0:
            snapshots.append(np.tile(batch, (8, 1)))
        time.sleep(0.1)


main()
