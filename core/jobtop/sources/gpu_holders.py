"""Which processes have an NVIDIA GPU's device open."""

from collections.abc import Iterable

from jobtop.sample import ProcessId
from jobtop.sources.descriptors import open_under
from jobtop.sources.procfs import Procfs

_DEVICES = ("/dev/nvidia-uvm", *(f"/dev/nvidia{digit}" for digit in range(10)))


def holders_among(procfs: Procfs, processes: Iterable[ProcessId]) -> tuple[ProcessId, ...]:
    holders = []
    for process in processes:
        try:
            if any(open_under(procfs, process.pid, _DEVICES)):
                holders.append(process)
        except PermissionError:
            continue
    return tuple(holders)
