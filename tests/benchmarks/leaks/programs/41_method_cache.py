import functools
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


class Encoder:
    def __init__(self, step):
        self.table = load(step)[:50].copy()

    @functools.lru_cache(maxsize=100_000)
    def encode(self):
        return float(self.table.sum())


def main():
    for step in range(600):
        Encoder(step).encode()
        time.sleep(0.1)


main()
