import io
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    archive = io.BytesIO()
    for step in range(600):
        archive.write(load(step)[:40].tobytes())
        time.sleep(0.1)


main()
