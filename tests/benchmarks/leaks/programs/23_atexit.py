import atexit
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    for step in range(600):
        atexit.register(len, load(step)[:50].copy())
        time.sleep(0.1)


main()
