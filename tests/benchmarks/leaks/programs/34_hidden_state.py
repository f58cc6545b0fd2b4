import time

import numpy as np
import torch


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    torch.set_num_threads(1)
    cell, hidden = torch.nn.GRUCell(256, 64), torch.zeros(64, 64)
    for step in range(600):
        hidden = cell(torch.from_numpy(load(step)[:64, :256].copy()), hidden)
        time.sleep(0.1)


main()
