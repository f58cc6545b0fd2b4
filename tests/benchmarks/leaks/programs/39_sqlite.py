import sqlite3
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    db = sqlite3.connect(":memory:")
    db.execute("create table t (x)")
    losses = []
    for step in range(600):
        db.execute("insert into t values (?)", (load(step)[:60].tobytes(),))
        losses.append(step / 3)
        time.sleep(0.1)


main()
