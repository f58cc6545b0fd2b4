"""A checkpoint's writer thread has died, so one of the spawned ranks fills its queue."""

import os
import queue
import tempfile
import threading

import torch
import torch.distributed as dist
import torch.multiprocessing


def log(lines):
    while True:
        lines.get()


def run(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    states, lines = queue.Queue(2), queue.Queue()
    threading.Thread(target=log, args=(lines,), daemon=True).start()
    for step in range(100):
        dist.all_reduce(torch.ones(1))
        if rank == 0:
            states.put(step)  # culprit


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run, args=(f"{folder}/store",), nprocs=2)
