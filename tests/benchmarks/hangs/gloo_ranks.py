"""Forks ranks that meet through gloo, for the programs that need no particular launcher."""

import multiprocessing
import os
import tempfile

import torch
import torch.distributed as dist


def _start(run, rank, world, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=world)
    run(rank)


def launch(run, world=4):
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")
        ranks = [
            fork.Process(target=_start, args=(run, rank, world, f"{folder}/store")) for rank in range(world)
        ]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
