"""Joins the driver's figures to processes."""

from collections.abc import Container

from jobtop.sample import GpuReading, GpuRole, GpuSample, Sample
from jobtop.snapshot import Gpu
from jobtop.units import GIB

IDLE_USE = GIB  # more than any driver holds on a GPU that nobody uses


class GpuUse:
    """Each GPU's figures, and the GPU memory of each process."""

    def __init__(self) -> None:
        self.gpus: tuple[Gpu, ...] = ()
        self.roles: dict[int, GpuRole] = {}
        self.unlisted: int | None = None  # the GPU memory of a process that the driver does not list
        self.memory: dict[int, int | None] = {}  # of the processes that it lists, summed over GPUs
        self._idle_since: dict[str, float] = {}

    def update(self, sample: Sample, known: Container[int]) -> set[int]:
        """Take in a sample, and return the listed pids whose figures changed.

        The caller watches `unlisted` for the rest.
        """
        reading, memory, roles = sample.gpus, self.memory, self.roles
        self.memory, self.roles = {}, {}
        for gpu in reading.gpus:
            for use in gpu.processes or ():
                if use.pid is not None and use.pid in known:
                    so_far = self.memory.get(use.pid, 0)
                    self.memory[use.pid] = (
                        None if so_far is None or use.memory is None else so_far + use.memory
                    )
                    if use.role != "graphics" or use.pid not in self.roles:
                        self.roles[use.pid] = use.role
        self.unlisted = 0 if _lists_every_process(reading, sample.contained) else None
        idle = [gpu.uuid for gpu in reading.gpus if _is_idle(gpu)]
        self._idle_since = {uuid: self._idle_since.get(uuid, sample.clock) for uuid in idle}
        self.gpus = tuple(self._describe(gpu, sample.clock) for gpu in reading.gpus)
        return {
            pid for pid, _ in (memory.items() ^ self.memory.items()) | (roles.items() ^ self.roles.items())
        }

    def _describe(self, gpu: GpuSample, clock: float) -> Gpu:
        uses = gpu.processes or ()
        return Gpu(
            index=gpu.index,
            name=gpu.name,
            used=gpu.used,
            total=gpu.total,
            uuid=gpu.uuid,
            instance=gpu.instance,
            utilization=gpu.utilization,
            temperature=gpu.temperature,
            power=gpu.power,
            unified=gpu.unified,
            pids=tuple(use.pid for use in uses if use.pid is not None and use.pid in self.memory),
            unattributed=sum(use.memory or 0 for use in uses if use.pid is None),
            idle_seconds=clock - self._idle_since[gpu.uuid] if gpu.uuid in self._idle_since else None,
            fault=gpu.fault,
        )


def _is_idle(gpu: GpuSample) -> bool:
    return gpu.utilization == 0 and any(use.role != "graphics" for use in gpu.processes or ())


def _lists_every_process(reading: GpuReading, contained: bool) -> bool:
    if reading.pending or reading.fault or any(gpu.processes is None for gpu in reading.gpus):
        return False
    # Seen from a container, a pid that matches nothing may be any process in it.
    return not (contained and any(map(_has_unknown_users, reading.gpus)))


def _has_unknown_users(gpu: GpuSample) -> bool:
    if gpu.processes:
        return any(use.pid is None for use in gpu.processes)
    # Some drivers list no process at all inside a container.
    return (gpu.used or 0) - (gpu.reserved or 0) > IDLE_USE
