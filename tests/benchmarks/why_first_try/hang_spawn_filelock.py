"""One rank of mp.spawn waits for a cache's lock that its parent holds."""
import tempfile, filelock, torch, torch.distributed as dist, torch.multiprocessing as mp
def download(folder):
    with filelock.FileLock(folder + "/lock"):  # culprit
        pass
def train(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=3)
    if rank == 1:
        download(folder)
    dist.all_reduce(torch.ones(1))
if __name__ == "__main__":
    folder = tempfile.mkdtemp()
    with filelock.FileLock(folder + "/lock"):
        mp.spawn(train, (folder,), nprocs=3)
