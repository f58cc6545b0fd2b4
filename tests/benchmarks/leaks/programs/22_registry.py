import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


class Trial:
    instances = []

    def __init__(self, batch):
        self.weights = batch[:40] * 2
        Trial.instances.append(self)


def main():
    for step in range(600):
        Trial(load(step))
        time.sleep(0.1)


main()
