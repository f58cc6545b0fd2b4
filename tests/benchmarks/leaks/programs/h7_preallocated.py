import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    ring = np.empty((600, 64, 1024), dtype=np.float32)
    for step in range(600):
        ring[step] = load(step)[:64]
        time.sleep(0.1)


main()
