"""Joins the driver's figures to processes."""

from collections.abc import Container

from jobtop.sample.gpu import GpuProcess, GpuReading, GpuRole, GpuSample
from jobtop.sample.tick import Sample
from jobtop.snapshot import Gpu, ProcessOnGpu, sum_if_all_known
from jobtop.units import GIB

IDLE_USE = GIB  # more than any driver holds on a GPU that nobody uses


class GpuUse:
    """Each GPU's figures, and those of each process on them."""

    def __init__(self) -> None:
        self.gpus: tuple[Gpu, ...] = ()
        self.roles: dict[int, GpuRole] = {}
        self.unlisted: int | None = None  # the GPU memory of a process that the driver does not list
        self.memory: dict[int, int | None] = {}  # of the processes that it lists, summed over GPUs
        self.percent: dict[int, int | None] = {}  # likewise
        self.indexes: dict[int, tuple[int, ...]] = {}
        self._uses: dict[int, list[tuple[int, GpuProcess]]] = {}  # by pid, each with its GPU's index
        self._idle_since: dict[str, float] = {}

    def update(self, sample: Sample, known: Container[int]) -> set[int]:
        """Take in a sample, and return the listed pids whose figures changed.

        The caller watches `unlisted` for the rest.
        """
        reading, before = sample.gpus, self._uses
        self._uses = {}
        for gpu in reading.gpus:
            for use in gpu.processes or ():
                if use.pid is not None and use.pid in known:
                    self._uses.setdefault(use.pid, []).append((gpu.index, use))
        changed = {pid for pid in before.keys() | self._uses.keys() if before.get(pid) != self._uses.get(pid)}
        for pid in changed:
            self._sum_up(pid)
        self.unlisted = 0 if _lists_every_process(reading, sample.contained) else None
        idle = [gpu.uuid for gpu in reading.gpus if _is_idle(gpu)]
        self._idle_since = {uuid: self._idle_since.get(uuid, sample.clock) for uuid in idle}
        self.gpus = tuple(self._describe(gpu, sample.clock) for gpu in reading.gpus)
        return changed

    def _sum_up(self, pid: int) -> None:
        if not (uses := self._uses.get(pid)):
            del self.memory[pid], self.roles[pid], self.indexes[pid], self.percent[pid]
            return
        self.memory[pid] = sum_if_all_known(use.memory for _, use in uses)
        self.percent[pid] = sum_if_all_known(use.utilization for _, use in uses)
        self.indexes[pid] = tuple(sorted({index for index, _ in uses}))
        self.roles[pid] = next((use.role for _, use in reversed(uses) if use.role != "graphics"), "graphics")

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
            processes=None if gpu.processes is None else tuple(map(self._on_gpu, uses)),
            power_limit=gpu.power_limit,
            memory_utilization=gpu.memory_utilization,
            sm_clock=gpu.sm_clock,
            max_sm_clock=gpu.max_sm_clock,
            throttled=gpu.throttled,
            ecc_corrected=gpu.ecc_corrected,
            ecc_uncorrected=gpu.ecc_uncorrected,
            xids=gpu.xids,
            lost=gpu.lost,
            details=gpu.details,
            unknown=gpu.unknown,
        )

    def _on_gpu(self, use: GpuProcess) -> ProcessOnGpu:
        return ProcessOnGpu(
            use.pid if use.pid in self.memory else None, use.memory, use.utilization, use.role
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
