"""The work that is spared among hundreds of limits changes no figure, and delays no urgent forecast."""

import random

import pytest

from jobtop.analysis.limits import cgroup_changes, resting
from jobtop.sample.tick import CgroupSample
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


@pytest.mark.parametrize(("rate", "delay"), [(20 * MIB, 1), (5 * MIB, 4), (MIB, resting.PATIENT_SECONDS)])
def test_a_leak_that_starts_after_a_rest_is_forecast_the_sooner_the_faster_it_is(spare_nothing, rate, delay):
    def forecasts():
        ticks = history(lambda job, tick: (100 * MIB + max(0, tick - 25) * rate * (job == 7),), 25 + seconds)
        return [limit.forecast.seconds for limits, _ in ticks for limit in limits if limit.forecast]

    seconds = min(60, 600 * MIB // rate)
    spared = forecasts()
    spare_nothing()
    assert len(spared) >= len(forecasts()) - delay
    assert spared[-1] == pytest.approx(924 * MIB / rate - seconds + 1, rel=0.1)


def test_new_usage_limits_and_kills_show_at_once(spare_nothing):
    def figures(job, tick):
        chance = random.Random(f"{job} {(tick + job) // 9}")
        return chance.randrange(99) * MIB, 2 * GIB if tick > 10 == job else GIB, int(tick > 20 == job)

    def shown():
        return [
            (
                [(it.name, it.used, it.limit, it.oom_kills, it.job) for it in limits],
                [job.limit for job in jobs],
            )
            for limits, jobs in history(figures, 30)
        ]

    spared = shown()
    spare_nothing()
    assert spared == shown()
