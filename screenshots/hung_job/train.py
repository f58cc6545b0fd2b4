"""A torchrun job that hangs, for the picture of `why`."""

import torch
import torch.distributed as dist
from data import Shards


def train_epoch(model, loader):
    for batch in loader:
        loss = model(batch).mean()
        loss.backward()
        dist.all_reduce(model.weight.grad)


dist.init_process_group("gloo")
shards = Shards()
sampler = torch.utils.data.DistributedSampler(shards, shuffle=False)
train_epoch(torch.nn.Linear(8, 1), torch.utils.data.DataLoader(shards, sampler=sampler, num_workers=2))
