"""A DataLoader whose batches are files in /dev/shm, which torch_shm_manager removes when the job has gone."""

import time

import torch

torch.multiprocessing.set_sharing_strategy("file_system")
batches = iter(torch.utils.data.DataLoader(torch.zeros(64, 1 << 16), batch_size=4, num_workers=2))
held = [next(batches) for _ in range(4)]
print("ready", flush=True)
time.sleep(120)
