import threading
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def wait(done, step):
    chunk = bytes(range(256)) * 2000
    done.wait()
    return chunk


def main():
    done = threading.Event()
    for step in range(600):
        threading.Thread(target=wait, args=(done, step), daemon=True).start()
        time.sleep(0.1)


main()
