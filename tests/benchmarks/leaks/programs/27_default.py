import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def embed(step, memo={}):
    memo[step] = load(step)[:20].tolist()[:2]
    return memo[step]


def main():
    for step in range(600):
        embed(step)
        time.sleep(0.1)


main()
