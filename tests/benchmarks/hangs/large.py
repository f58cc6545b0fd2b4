"""Eight ranks with four DataLoader workers each, of which one never returns."""

import threading

import torch
import torch.distributed as dist
from gloo_ranks import launch


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        if (dist.get_rank(), index) == (5, 30):
            threading.Event().wait()
        return torch.ones(4)


def run(rank):
    for batch in torch.utils.data.DataLoader(Samples(), num_workers=4):
        dist.all_reduce(batch)


launch(run, world=8)
