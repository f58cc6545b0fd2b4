import random

from jobtop.analysis.history import MAX_POINTS, Histories, History
from jobtop.analysis.limits.growth import steady_growth
from jobtop.units import DAY, MIB
from tests.support.samples import Machine, process


def history_of(values, every=1):
    history = History()
    for second, value in enumerate(values):
        history.add(second * every, value)
    return history


def test_a_bucket_shows_its_peak_and_nothing_before_the_start():
    assert history_of([1, 9, 2, 2, 3, 3]).peaks(-2, 6, 4) == [None, 9, 2, 3]


def test_an_unknown_stretch_is_not_zero():
    assert history_of([5, None, None, 5]).peaks(0, 4, 4) == [5, None, None, 5]


def test_a_week_stays_bounded_and_keeps_a_brief_spike_near_its_time():
    dice = random.Random(1)
    history = history_of((1000 if n == 30000 else dice.randrange(100) for n in range(60480)), every=10)
    assert len(history._points) <= 2 * MAX_POINTS
    peaks = history.peaks(0, 7 * DAY, 14)
    assert 1000 in peaks[6:8]
    assert max(peaks[:5] + peaks[9:]) < 100


def test_a_reused_pid_starts_a_new_history_and_an_ended_one_is_forgotten():
    machine, histories = Machine(), Histories()
    old, new = process(5, rss=900), process(5, rss=10, start_time=machine.clock + 1)
    histories.add(machine.tick(old))
    histories.add(machine.tick(new))
    assert histories.memory(old.id).start is None
    assert histories.memory(new.id).peaks(0, machine.clock, 1) == [10]
    histories.add(machine.tick())
    assert histories.memory(new.id).start is None


def test_growth_is_the_rate_of_a_leak_whatever_came_before():
    warmed_up = [min(n, 5) * 100 * MIB + n * MIB for n in range(200)]
    late = [max(0, n - 150) * MIB for n in range(200)]
    for values in (warmed_up, late):
        assert 0.9 * MIB <= steady_growth(history_of(values), 199) <= 1.1 * MIB


def test_a_jump_a_level_saw_and_a_leak_that_stopped_are_no_growth():
    jump = [(n > 100) * 500 * MIB for n in range(200)]
    saw = [n % 30 * MIB for n in range(200)]
    stopped = [min(n, 120) * MIB for n in range(200)]
    assert [steady_growth(history_of(values), 199) for values in (jump, saw, stopped)] == [None] * 3


def test_growth_ends_soon_after_a_steady_leak_but_outlasts_the_step_of_a_staircase():
    assert steady_growth(history_of([min(n, 190) * MIB for n in range(200)]), 199) is None
    assert steady_growth(history_of([n // 20 * 20 * MIB for n in range(200)]), 199)
