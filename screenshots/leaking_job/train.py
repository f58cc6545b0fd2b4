"""A torchrun job for the recording. Rank 0 keeps every prediction, and USR1 makes the job save and stop."""

import signal
import time

import torch
import torch.distributed as dist

asked = []
signal.signal(signal.SIGUSR1, lambda *_: asked.append(True))

dist.init_process_group("gloo")
model = torch.nn.Linear(8, 4096)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
predictions = []

for step in range(2000):
    optimizer.zero_grad()
    logits = model(torch.randn(32, 8))
    logits.square().mean().backward()
    optimizer.step()
    if dist.get_rank() == 0:
        predictions.append(logits.detach())
    time.sleep(0.1)

    stop = torch.tensor(len(asked))
    dist.all_reduce(stop)
    if stop:
        torch.save({"model": model.state_dict(), "step": step}, f"rank{dist.get_rank()}.pt")
        break
dist.destroy_process_group()
