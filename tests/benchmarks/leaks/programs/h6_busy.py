import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def epoch(step):
    rows = [{"id": i, "text": str(i) * 20} for i in range(60_000 + step % 7 * 9000)]
    return sorted(rows, key=lambda row: row["text"])[0], np.sort(load(step))


started = time.monotonic()
for step in range(100_000):
    epoch(step)
    if time.monotonic() - started > 60:
        break
