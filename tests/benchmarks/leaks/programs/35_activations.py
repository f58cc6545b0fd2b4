import time

import numpy as np
import torch


def load(step):
    raw = np.random.default_rng(step).random((256, 1024), dtype=np.float32)
    return np.tile(raw, (6, 1))[:256].copy()


def main():
    torch.set_num_threads(1)
    model, activations = torch.nn.Sequential(torch.nn.Linear(1024, 256), torch.nn.ReLU()), []
    model[0].register_forward_hook(lambda module, args, out: activations.append(out.detach()))
    for step in range(600):
        model(torch.from_numpy(load(step))).sum().backward()
        time.sleep(0.1)


main()
