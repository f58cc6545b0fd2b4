import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def batches():
    emitted = {}
    for step in range(600):
        emitted[step] = load(step)[:30].copy()
        yield emitted[step]


for batch in batches():
    time.sleep(0.1)
