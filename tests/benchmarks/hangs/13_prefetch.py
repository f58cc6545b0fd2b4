"""A prefetching thread reads from a server that never answers. Every rank also has a heartbeat."""

import queue
import socket
import threading
import time

import torch
import torch.distributed as dist
from gloo_ranks import launch


def heartbeat():
    while True:
        time.sleep(0.5)


def prefetch(rank, batches):
    ours, _theirs = socket.socketpair()
    for step in range(100):
        if (rank, step) == (1, 7):
            ours.makefile("rb").readline()  # culprit
        batches.put(torch.ones(4))


def run(rank):
    batches = queue.Queue(2)
    threading.Thread(target=heartbeat, daemon=True).start()
    threading.Thread(target=prefetch, args=(rank, batches), daemon=True).start()
    while True:
        dist.all_reduce(batches.get())


launch(run)
