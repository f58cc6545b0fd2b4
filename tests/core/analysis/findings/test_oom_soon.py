"""When `oom-soon` is raised, and that it then stands."""

import pytest

from jobtop.config import Config
from jobtop.config.findings import FindingsConfig
from jobtop.sample.gpu import GpuProcess, GpuReading, GpuSample
from jobtop.sample.tick import CgroupSample
from jobtop.units import GIB, MIB
from tests.support.samples import START, Machine, by_pid, findings_of, process


def run(size_at, limit, seconds, read_at=lambda size: 0, machine=None):
    """The snapshots of a job that starts as jobtop does."""
    machine = machine or Machine()
    return [
        machine.tick(
            process(10, rss=size, read_bytes=read_at(size), cgroup="/job", start_time=START),
            cgroups=(CgroupSample("/job", limit, held=size),),
        )
        for size in map(size_at, range(seconds))
    ]


def raised(snapshots):
    """The seconds with a finding. Those are also the seconds at which the job's rows have a forecast."""
    seconds = [second for second, snapshot in enumerate(snapshots) if findings_of(snapshot, "oom-soon")]
    assert seconds == [second for second, s in enumerate(snapshots) if s.jobs[0].oom_seconds is not None]
    assert seconds == [second for second, s in enumerate(snapshots) if by_pid(s)[10].oom_seconds is not None]
    return seconds


def test_a_young_leak_that_keeps_what_it_reads_is_a_finding():
    snapshots = run(lambda t: 4 * MIB * t, 400 * MIB, 90, read_at=lambda size: size)
    assert raised(snapshots)[-75:] == list(range(15, 90))
    assert " at this rate: train.py 10 grows 240M/min" in snapshots[-1].findings[0].summary


def test_a_start_up_far_below_the_limit_raises_nothing():
    assert raised(run(lambda t: 25 * MIB * min(t, 20), 1300 * MIB, 60)) == []


def test_a_fast_load_is_a_finding_only_from_half_of_the_limit():
    assert raised(run(lambda t: GIB * t // 5, 40 * GIB, 120, read_at=lambda size: size))[0] == 100


@pytest.mark.parametrize("read_at", [lambda size: 2 * GIB, lambda size: 20 * size], ids=["loaded", "streams"])
def test_a_fast_leak_is_not_excused_by_other_reading(read_at):
    assert raised(run(lambda t: GIB * t // 5, 40 * GIB, 60, read_at))[0] <= 45


def test_the_finding_stays_at_the_limit_with_its_id_and_its_process():
    snapshots = run(lambda t: min(5 * t, 495) * MIB, 500 * MIB, 600)
    assert raised(snapshots)[-585:] == list(range(15, 600))
    assert {(f.id, f.pids) for snapshot in snapshots for f in snapshot.findings} == {("oom-soon:/job", (10,))}
    assert snapshots[-1].findings[0].summary.startswith("train.py has grown to 99% of its 500M limit")


def test_a_forecast_that_wavers_about_the_horizon_is_one_finding():
    machine = Machine(Config(findings=FindingsConfig(oom_horizon=200)))
    snapshots = run(lambda t: (5 * min(t, 100) + 3 * max(0, t - 100)) * MIB, 1450 * MIB, 250, machine=machine)
    assert max(s.jobs[0].oom_seconds or 0 for s in snapshots[100:]) > 200
    assert all(snapshot.findings for snapshot in snapshots[100:])


def test_a_gpu_that_an_allocator_has_filled_is_healthy():
    machine, found = Machine(), []
    for second in range(200):
        used = min(second, 79) * GIB
        gpu = GpuSample(0, "a", "A100", used=used, total=80 * GIB, processes=(GpuProcess(10, used),))
        found.append(findings_of(machine.tick(process(10), gpus=GpuReading((gpu,))), "oom-soon"))
    assert found[70]
    assert not any(found[100:])
