"""Forecasts a GPU by what PyTorch needs, where the CUDA hook tells, and not by what its cache has taken."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from jobtop.analysis.forecasting.forecaster import Forecaster
from jobtop.sample.gpu import CudaAllocator
from jobtop.sample.process import ProcessId, ProcessSample
from jobtop.sample.tick import Sample
from jobtop.snapshot import Forecast, Gpu, Limit

MAIN_SHARE = 0.5  # of a growth, for a part of it to be its cause


@dataclass
class _Series:
    latest: CudaAllocator
    tensors: Forecaster = field(default_factory=Forecaster)
    held: Forecaster = field(default_factory=Forecaster)  # with the gaps between them, which cannot be freed
    reserved: Forecaster = field(default_factory=Forecaster)


class CudaCaches:
    def __init__(self) -> None:
        self.sizes: dict[int, tuple[int, int]] = {}  # allocated and reserved by pid, summed over GPUs
        self.changed: set[int] = set()  # the pids whose sizes the last sample changed
        self._series: dict[str, dict[ProcessId, _Series]] = {}  # by the GPU's label

    def update(self, sample: Sample, gpus: tuple[Gpu, ...], processes: Mapping[int, ProcessSample]) -> None:
        now = sample.clock
        labels, before, sizes = {gpu.uuid: gpu.label for gpu in gpus}, self._series, self.sizes
        self._series, self.sizes = {}, {}
        for it in sample.traces.cuda_allocators or ():
            process, label = processes.get(it.process.pid), labels.get(it.gpu)
            if not (process and process.id == it.process and label):
                continue
            series = before.get(label, {}).get(it.process) or _Series(it)
            # A reading falls anywhere in a step, but a peak that has moved was reached since the one before.
            tensors = it.allocated if it.peak == series.latest.peak else it.peak
            series.tensors.add(now, tensors)
            series.held.add(now, min(tensors + it.split, it.reserved))
            series.reserved.add(now, it.reserved)
            series.latest = it
            self._series.setdefault(label, {})[it.process] = series
            allocated, reserved = self.sizes.get(it.process.pid, (0, 0))
            self.sizes[it.process.pid] = allocated + it.allocated, reserved + it.reserved
        self.changed = {pid for pid, _ in sizes.items() ^ self.sizes.items()}

    def revised(self, limit: Limit) -> Limit:
        """A GPU's limit, with the forecast that its processes' own figures give."""
        if limit.kind != "gpu" or limit.used is None or not (known := self._series.get(limit.name)):
            return limit
        rises = [rise for series in known.values() for rise in _rises(series, limit)]
        soonest = min(rises, key=lambda pair: pair[0].seconds, default=None)
        # The driver's forecast stands for what these figures leave out: other processes, and other libraries.
        cached = sum(series.reserved.growth() or 0 for series in known.values())
        is_cache = cached > MAIN_SHARE * (limit.growth or 0) and len(limit.growing) == 1
        if not soonest:
            return replace(limit, forecast=None) if is_cache else limit
        forecast, revised = soonest
        return (
            limit
            if limit.forecast and limit.forecast.seconds < forecast.seconds and not is_cache
            else revised
        )


def _rises(series: _Series, limit: Limit) -> Iterator[tuple[Forecast, Limit]]:
    """The limit as this process alone would fill it. Its cache is its own to use, and so is what is free."""
    room = series.latest.reserved + limit.limit - (limit.used or 0)
    for forecaster in series.tensors, series.held:
        if (forecast := forecaster.forecast(room)) and (growth := forecaster.growth()):
            is_leak = forecaster is series.tensors or (series.tensors.growth() or 0) > MAIN_SHARE * growth
            revised = replace(limit, forecast=forecast, growth=growth, growing=(series.latest.process.pid,))
            yield forecast, replace(revised, cuda_growth="tensors" if is_leak else "fragmentation")
            return
