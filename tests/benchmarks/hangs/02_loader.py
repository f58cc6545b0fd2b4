import os
import time

import torch
import torch.distributed as dist

WORLD = 4


class Samples(torch.utils.data.Dataset):
    def __init__(self, rank):
        self.rank = rank

    def __len__(self):
        return 400

    def __getitem__(self, index):
        source, sink = os.pipe()
        if (self.rank, index) != (2, 13):
            os.write(sink, b"x")
        data = os.read(source, 1)  # culprit
        os.close(source)
        os.close(sink)
        return torch.full((4,), float(data[0]))


def run(rank, store):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(WORLD), GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=WORLD)
    for batch in torch.utils.data.DataLoader(Samples(rank), batch_size=4, num_workers=2):
        dist.all_reduce(batch)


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
