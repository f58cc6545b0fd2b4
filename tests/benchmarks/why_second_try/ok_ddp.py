import time, torch, torch.distributed as dist
from torch.utils.data import DataLoader, TensorDataset
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1))
opt = torch.optim.Adam(model.parameters())
loader = DataLoader(TensorDataset(torch.randn(4000, 16)), batch_size=8, num_workers=1, persistent_workers=True)
while True:
    for (x,) in loader:
        opt.zero_grad()
        model(x).pow(2).mean().backward()
        opt.step()
        time.sleep(0.1 if dist.get_rank() == 0 else 0.02)
