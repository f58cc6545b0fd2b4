import os
import time

import torch
import torch.distributed as dist

WORLD = 4


def run(rank, store):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(WORLD), GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=WORLD)
    groups = [dist.new_group() for _ in range(2)]
    for step in range(100):
        loss = torch.tensor([float("nan") if (rank, step) == (1, 3) else 1.0])
        if loss.isnan():
            continue
        dist.all_reduce(loss, group=groups[step % 2])  # culprit, of the one rank whose step is ahead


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
