import gc
import time

import numpy as np


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


class Node:
    def __init__(self, parent, value):
        self.parent, self.value, self.children = parent, value, []
        if parent:
            parent.children.append(self)


def parse(batch):
    root = Node(None, None)
    for value in batch[0, :600].tolist():
        Node(root, str(value) * 8)


def main():
    gc.disable()
    for step in range(600):
        parse(load(step))
        time.sleep(0.1)


main()
