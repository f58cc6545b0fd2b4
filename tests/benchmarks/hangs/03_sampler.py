import os
import random
import time

import torch
import torch.distributed as dist

WORLD = 4


def draw(rank, step):
    limit = 0.0 if (rank, step) == (1, 3) else 0.5
    value = 1.0
    while value >= limit:  # culprit
        value = random.random()  # culprit
    return value


def run(rank, store):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(WORLD), GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=WORLD)
    os.nice(19)
    for step in range(100):
        dist.all_reduce(torch.tensor([draw(rank, step)]))


if __name__ == "__main__":
    import multiprocessing
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=run, args=(r, folder + "/store"), name=f"rank{r}") for r in range(WORLD)]
        for process in ranks:
            process.start()
        time.sleep(120)
        for process in ranks:
            process.kill()
