import threading
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


state = threading.local()


def work():
    state.rows = []
    while True:
        state.rows.append(bytes(range(256)) * 600)
        time.sleep(0.1)


def main():
    threading.Thread(target=work, daemon=True).start()
    for step in range(600):
        load(step)
        time.sleep(0.1)


main()
