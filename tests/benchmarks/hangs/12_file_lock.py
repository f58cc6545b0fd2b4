"""One rank wants a file lock that another took before its collective."""

import fcntl
import tempfile

import torch
import torch.distributed as dist
from gloo_ranks import launch


def run(rank):
    with open(cache.name) as file:
        if rank == 0:
            fcntl.flock(file, fcntl.LOCK_EX)
        dist.barrier()
        if rank == 2:
            fcntl.flock(file, fcntl.LOCK_EX)  # culprit
        dist.all_reduce(torch.ones(1))


with tempfile.NamedTemporaryFile() as cache:
    launch(run)
