"""Plain PyTorch: saves on USR1 and trains on. It leaks on purpose, so that you can try it.

jobtop run --save-signal USR1 -- torchrun --standalone --nproc-per-node 2 save_pytorch.py STEPS
"""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist

# The handler only notes the signal. The ranks then agree on it between two steps.
asked = []
signal.signal(signal.SIGUSR1, lambda *_: asked.append(True))

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
first, leaked = 0, []
if os.path.exists("last.pt"):
    state = torch.load("last.pt")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    first = state["step"] + 1
print(f"starting at step {first}", flush=True)

for step in range(first, first + int(sys.argv[1])):
    optimizer.zero_grad()
    model(torch.randn(4, 8)).square().mean().backward()
    optimizer.step()
    leaked.append(torch.ones(1 << 18))
    time.sleep(0.1)

    wanted = torch.tensor(len(asked))
    dist.all_reduce(wanted)
    if wanted:
        asked.clear()
        if dist.get_rank() == 0:
            torch.save(
                {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, "new.pt"
            )
            os.replace("new.pt", "last.pt")  # a kill during the write leaves the last one whole
dist.destroy_process_group()
