"""Forecasts of a GPU from PyTorch's own figures, on made-up samples."""

import random

import pytest

from jobtop.sample.gpu import CudaAllocator, GpuProcess, GpuReading, GpuSample
from jobtop.sample.probes import Traces
from jobtop.units import GIB
from tests.support.samples import Machine, by_pid, findings_of, limit_of, process

SECONDS = 300


def watch(sizes):
    """`sizes` gives, for a second, the GiB that are allocated, reserved, split, and held outside PyTorch."""
    machine, job, peak = Machine(), process(10), 0
    for second in range(SECONDS):
        allocated, reserved, split, native = (int(size * GIB) for size in sizes(second))
        used, peak = reserved + native, max(peak, allocated)
        gpu = GpuSample(0, "GPU-0", "H100", used=used, total=80 * GIB, processes=(GpuProcess(10, used),))
        traces = Traces(cuda_allocators=(CudaAllocator(job.id, "GPU-0", allocated, reserved, peak, split),))
        snapshot = machine.tick(job, gpus=GpuReading((gpu,)), traces=traces)
    return snapshot, limit_of(snapshot, "gpu")


def test_a_leak_inside_the_cache_is_forecast_though_the_driver_sees_none():
    snapshot, limit = watch(lambda second: (20 + 0.05 * second, 70, 0, 1))
    assert limit.forecast.seconds == pytest.approx((79 - 35) / 0.05, rel=0.1)
    assert by_pid(snapshot)[10].gpu_reserved == 70 * GIB
    [finding] = findings_of(snapshot, "oom-soon")
    assert "the tensors of train.py 10 grow 3G/min" in finding.summary
    assert "PyTorch has allocated 34.9G of the 70G that it has reserved." in finding.evidence


def test_growing_gaps_between_steady_tensors_are_fragmentation():
    snapshot, limit = watch(lambda second: (20, 20 + 0.05 * second, 0.05 * second, 1))
    assert (limit.cuda_growth, limit.forecast.seconds) == ("fragmentation", pytest.approx(880, rel=0.1))
    assert "expandable_segments" in findings_of(snapshot, "oom-soon")[0].remedy


def test_a_cache_that_grows_and_can_be_given_back_is_no_danger():
    assert watch(lambda second: (20, 20 + 0.05 * second, 0, 1))[1].forecast is None


def test_readings_from_anywhere_in_a_steady_step_are_no_leak():
    draw = random.Random(0)
    assert watch(lambda _: (draw.uniform(20, 70), 75, draw.uniform(0, 4), 1))[1].forecast is None


def test_a_leak_outside_pytorchs_allocator_is_still_forecast():
    _, limit = watch(lambda second: (20, 30, 0, 0.05 * second))
    assert (limit.cuda_growth, limit.forecast.seconds) == (None, pytest.approx(700, rel=0.1))
