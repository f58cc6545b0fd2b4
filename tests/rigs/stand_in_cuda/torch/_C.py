"""A caching allocator on one GPU. It tells the stand-in driver its size in a file, locked while it lives."""

# ruff: noqa: N999, PLW0603

import fcntl
import os
import re
import time
import types
from pathlib import Path

CONTEXT, GIB = 300 << 20, 1 << 30
STATE = Path(os.environ["FAKE_NVML_STATE"])
sizes = {"allocated": 0, "peak": 0, "reserved": 0, "split": 0, "ooms": 0, "busy": 0}


class OutOfMemoryError(RuntimeError):
    pass


class TensorBase:
    device = property(lambda _: types.SimpleNamespace(type="cuda"))
    layout, grad_fn = property(lambda _: "torch.strided"), property(lambda _: None)

    def numel(self):
        return self.size

    def element_size(self):
        return 1

    def __init__(self, size):
        self.size = 0
        needed = sizes["allocated"] + sizes["split"] + size
        if needed > sizes["reserved"] and needed - sizes["reserved"] > (free := memory_info()[0]):
            sizes["ooms"] += 1
            cached = sizes["reserved"] - sizes["allocated"]
            raise OutOfMemoryError(
                f"CUDA out of memory. Tried to allocate {size / GIB:.2f} GiB. GPU 0 has a total capacity of "
                f"{memory_info()[1] / GIB:.2f} GiB of which {free / GIB:.2f} GiB is free. Of the allocated "
                f"memory {sizes['allocated'] / GIB:.2f} GiB is allocated by PyTorch, and "
                f"{cached / GIB:.2f} GiB is reserved by PyTorch but unallocated."
            )
        self.size, allocated = size, sizes["allocated"] + size
        tell(allocated=allocated, peak=max(allocated, sizes["peak"]), reserved=max(needed, sizes["reserved"]))

    def __del__(self):
        sizes["allocated"] -= self.size

    def add_(self, _):
        tell(busy=100)
        time.sleep(0.01)


def _cuda_init():
    global file
    file = os.open(STATE.with_name(f"{os.getpid()}.cuda"), os.O_WRONLY | os.O_CREAT)
    fcntl.flock(file, fcntl.LOCK_EX)
    tell()


def tell(**changed):
    sizes.update(changed)
    os.pwrite(file, f"{CONTEXT + sizes['reserved']:20} {sizes['busy']:3}".encode(), 0)


def memory_info():
    state = STATE.read_text()
    total = int(re.search(r"total=(\d+)", state)[1])
    others = sum(
        int(size) for pid, size in re.findall(r"pid=(\d+) bytes=(\d+)", state) if int(pid) != os.getpid()
    )
    return total - others - CONTEXT - sizes["reserved"], total


def _cuda_memoryStats(device):  # noqa: N802
    return {
        "num_ooms": sizes["ooms"],
        "allocated_bytes": {"all": {"current": sizes["allocated"], "peak": sizes["peak"]}},
        "reserved_bytes": {"all": {"current": sizes["reserved"], "peak": sizes["reserved"]}},
        "inactive_split_bytes": {"all": {"current": sizes["split"]}},
    }


_cuda_getDeviceCount, _cuda_isInBadFork = (lambda: 1), bool  # noqa: N816
