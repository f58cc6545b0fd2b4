"""One rank has fewer batches, and goes on to a barrier while the others reduce gradients."""

import torch
import torch.distributed as dist
from gloo_ranks import launch


def run(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    for _ in range(5 if rank == 3 else 6):
        model(torch.ones(2, 4)).sum().backward()
    dist.barrier()  # culprit


launch(run)
