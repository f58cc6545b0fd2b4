import collections
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    scores = collections.defaultdict(list)
    for step in range(600):
        for name in ("train", "valid"):
            scores[name].extend(load(step)[0, :150].tolist())
        time.sleep(0.1)


main()
