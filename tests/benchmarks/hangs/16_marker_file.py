"""One rank polls for a file that nobody writes, while its DataLoader's workers idle."""

import os
import time

import torch
import torch.distributed as dist
from gloo_ranks import launch


def await_export():
    while not os.path.exists("/nonexistent/export.done"):
        time.sleep(0.05)  # culprit


def run(rank):
    for step, batch in enumerate(torch.utils.data.DataLoader(torch.ones(400, 4), num_workers=1)):
        if (rank, step) == (3, 5):
            await_export()
        dist.all_reduce(batch)


launch(run)
