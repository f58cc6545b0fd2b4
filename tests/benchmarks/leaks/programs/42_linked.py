import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


class State:
    __slots__ = ("before", "board")

    def __init__(self, before, board):
        self.before, self.board = before, board


def main():
    state = None
    for step in range(600):
        state = State(state, load(step)[:30].copy())
        time.sleep(0.1)


main()
