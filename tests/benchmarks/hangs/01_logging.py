import os
import time

import torch
import torch.distributed as dist

WORLD = 4


def log_metrics(loss):
    dist.barrier()  # culprit


def run(rank, store):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(WORLD), GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=WORLD)
    for step in range(100):
        loss = torch.ones(4)
        dist.all_reduce(loss)
        if rank == 0 and step == 3:
            log_metrics(loss)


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
