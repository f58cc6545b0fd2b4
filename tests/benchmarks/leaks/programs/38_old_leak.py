import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    events = [{"step": i, "tags": [str(i)]} for i in range(1_500_000)]
    for step in range(600):
        load(step)
        events.extend({"step": step, "tags": [str(i)]} for i in range(400))
        time.sleep(0.1)


main()
