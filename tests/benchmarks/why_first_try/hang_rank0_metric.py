"""Only rank 0 validates, and its metric is a collective."""
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
evaluation = dist.new_group()
def validate():
    dist.all_reduce(torch.ones(1), group=evaluation)  # culprit
if dist.get_rank() == 0:
    validate()
dist.barrier()
