"""The work that is spared on a node with hundreds of limits changes no result."""

import random

import pytest

from jobtop.analysis.limits import cgroup_changes, resting
from jobtop.sample import CgroupSample
from jobtop.units import GIB, MIB
from tests.support.samples import Machine, process

JOBS = 40


def cgroups(number, held, limit=GIB, kills=0):
    job = f"/slurm/uid_1000/job_{number}"
    return [
        CgroupSample(job, limit, held=held, oom_kills=0),
        CgroupSample(f"{job}/step_0", GIB, held=held, oom_kills=kills),
    ]


def history(figures, ticks):
    """The limits and the jobs at each tick. `figures` gives those of one job's cgroups."""
    machine = Machine()
    tasks = [process(10 + n, cgroup=f"/slurm/uid_1000/job_{n}/step_0") for n in range(JOBS)]
    for tick in range(ticks):
        sampled = tuple(cgroup for n in range(JOBS) for cgroup in cgroups(n, *figures(n, tick)))
        snapshot = machine.tick(*tasks, cgroups=sampled)
        yield snapshot.limits, snapshot.jobs


@pytest.fixture
def spare_nothing(monkeypatch):
    def spare():
        monkeypatch.setattr(resting, "MANY", 10**9)
        monkeypatch.setattr(cgroup_changes, "_setting", id)

    return spare


def test_a_leak_that_starts_after_a_rest_gets_the_same_forecasts(spare_nothing):
    def figures(job, tick):
        return (100 * MIB + max(0, tick - 50) * 5 * MIB * (job == 7),)

    spared = list(history(figures, 90))
    spare_nothing()
    assert spared == list(history(figures, 90))
    [forecast] = [limit.forecast for limit in spared[-1][0] if limit.forecast]
    assert forecast.seconds == pytest.approx((1024 - 100 - 39 * 5) / 5, rel=0.1)


def test_new_usage_limits_and_kills_show_at_once(spare_nothing):
    def figures(job, tick):
        chance = random.Random(f"{job} {(tick + job) // 9}")
        return chance.randrange(99) * MIB, 2 * GIB if tick > 10 == job else GIB, int(tick > 20 == job)

    spared = list(history(figures, 30))
    spare_nothing()
    assert spared == list(history(figures, 30))
