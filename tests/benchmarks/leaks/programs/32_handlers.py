import logging
import logging.handlers
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    for step in range(600):
        handler = logging.handlers.MemoryHandler(1)
        handler.context = load(step)[:40].copy()
        logging.getLogger("job").addHandler(handler)
        time.sleep(0.1)


main()
