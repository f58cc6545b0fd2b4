import collections
import random
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    replay = collections.deque((bytes(random.randrange(90_000)) for _ in range(2000)), maxlen=2000)
    for step in range(600):
        replay.extend(b"x" * random.randrange(90_000) for _ in range(20))
        load(step)
        time.sleep(0.1)


main()
