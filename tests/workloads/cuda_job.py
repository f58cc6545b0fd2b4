"""A PyTorch job on the first visible GPU: cuda_job.py MODE.

When it is ready, it prints its pid and the bytes that PyTorch has allocated and reserved.
"""

import multiprocessing
import os
import sys
import time

import torch

MIB = 1 << 20
LEAK_SECONDS = float(os.environ.get("LEAK_SECONDS", "60"))
kept = []


def tensor(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def ready():
    print(os.getpid(), torch.cuda.memory_allocated(), torch.cuda.memory_reserved(), flush=True)


def leak(size, steps=sys.maxsize):
    start = time.monotonic()
    for step in range(steps):
        kept.append(tensor(size))
        time.sleep(max(0, start + 0.1 * step - time.monotonic()))


def works():
    ready()
    while True:
        for _ in range(100):
            weights.add_(1)
        torch.cuda.synchronize()


def caches():
    tensor(512 * MIB)
    ready()
    while True:
        time.sleep(0.1)


def leaks():
    """Slowly, and for a minute at most, since others may use the GPU."""
    ready()
    leak(2 * MIB, steps=600)


def fills():
    ready()
    leak(int(torch.cuda.mem_get_info()[0] * 0.1 / LEAK_SECONDS))


def forks():
    context = multiprocessing.get_context("fork")
    tasks = context.Queue()
    workers = [context.Process(target=tasks.get) for _ in range(2)]
    for worker in workers:
        worker.start()
    ready()
    workers[0].join()


weights = tensor(256 * MIB)
globals()[sys.argv[1]]()
