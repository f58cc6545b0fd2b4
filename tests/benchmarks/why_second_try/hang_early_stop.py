import torch, torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP

def log_mean(value):
    value = value.detach().clone()
    dist.all_reduce(value)
    return value / dist.get_world_size()

def validate(model):
    with torch.no_grad():
        return log_mean(model.module(torch.randn(8, 4)).mean())

def wait_for_next_epoch(store, epoch):
    store.wait([f"epoch{epoch}"])

def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    side = dist.new_group(backend="gloo")
    model = DDP(torch.nn.Linear(4, 1))
    opt = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(1000):
        loss = model(torch.randn(8, 4)).mean()
        if rank == 1 and step == 5:  # early stopping decided by one rank
            break
        loss.backward()
        opt.step()
    dist.barrier(group=side)  # culprit: rank 1

main()
