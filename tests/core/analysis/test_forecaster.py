"""The forecaster as the monitor uses it: asked after every reading."""

import math
import pickle
import random
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop import Forecaster
from jobtop.analysis.forecasting.buckets import Buckets
from jobtop.analysis.forecasting.high_water import HighWater
from tests.benchmarks.forecast import deaths, irregular, shapes
from tests.benchmarks.forecast.score import score

MB = 1 << 20


def fed(series, times):
    forecaster = Forecaster()
    for t in times:
        forecaster.add(t, series(t))
    return forecaster


def watch(series, limit, seconds, interval=1.0):
    """The forecast after each reading, by time."""
    forecaster, seen = Forecaster(), {}
    for tick in range(int(seconds / interval)):
        t = tick * interval
        forecaster.add(t, series(t))
        seen[t] = forecaster.forecast(limit)
    return seen


def shown(seen):
    return [t for t, forecast in seen.items() if forecast]


def leak(t):
    return 100 * MB + 5 * MB * t


def noisy(series, size):
    r = random.Random(1)
    return lambda t: series(t) + r.gauss(0, size)


@pytest.mark.parametrize("life", [47, 83, 300])
@pytest.mark.parametrize(
    ("chunk", "interval"), [(0.05, 0.25), (0.3, 1.02), (0.453, 0.5), (0.7, 1.02), (1, 0.5)]
)
def test_a_steady_leak_is_forecast_early_and_from_then_on(chunk, interval, life):
    seen = watch(lambda t: leak(t // chunk * chunk), leak(life), life * 0.8, interval)
    # Steps that beat against the readings look uneven, and an uneven rise must first prove itself.
    assert all(forecast for t, forecast in seen.items() if t >= max(30, 0.4 * life))
    for t, forecast in seen.items():
        if t > 0.55 * life:
            assert forecast.seconds == pytest.approx(life - t, rel=0.1, abs=1)
            assert forecast.earliest <= life - t <= forecast.latest


def test_a_leak_of_ten_seconds_is_seen_in_time():
    assert watch(leak, leak(10), 10)[5].seconds == pytest.approx(5)


def test_a_leak_of_thirty_hours_is_seen_under_noise():
    hour = 3600
    forecast = fed(noisy(lambda t: leak(t / hour), MB), range(12 * hour)).forecast(leak(30))
    assert forecast.seconds == pytest.approx(18 * hour, rel=0.1)


def test_figures_that_move_every_two_seconds_still_give_a_steady_forecast():
    seen = watch(lambda t: leak(t // 2 * 2), leak(200), 150, interval=1.01)
    assert all(forecast for t, forecast in seen.items() if t >= 30)


def test_a_far_off_leak_shows_its_growth_before_its_forecast():
    early, later = fed(leak, range(15)), fed(leak, range(200))
    assert early.growth() == pytest.approx(5 * MB)
    assert early.forecast(leak(3600)) is None
    assert later.forecast(leak(3600)).seconds == pytest.approx(3401)


@pytest.mark.parametrize("rate_before", [0, 0.01, 0.1])
def test_a_fast_leak_is_seen_quickly_after_a_long_history(rate_before):
    def series(t):
        return leak(rate_before * t + max(0, t - 5000))

    forecast = fed(noisy(series, MB / 2), range(5028)).forecast(series(5100))
    assert forecast.seconds == pytest.approx(73, rel=0.2)


@pytest.mark.parametrize("after", [leak(200), leak(170), leak(0)], ids=["stops", "shrinks", "is killed"])
def test_the_forecast_goes_within_seconds_when_the_leak_ends(after):
    seen = watch(lambda t: leak(t) if t < 200 else after, leak(260), 500)
    assert 199 <= max(shown(seen)) <= 210


@pytest.mark.parametrize("step", [-100 * MB, 100 * MB])
def test_one_jump_or_drop_moves_the_forecast_and_leaves_the_rate(step):
    seen = watch(lambda t: leak(t) + step * (t >= 100), leak(300), 140)
    assert all(seen[t] for t in range(15, 140))
    assert seen[139].seconds == pytest.approx(161 - step / (5 * MB), rel=0.05)


HEALTHY = {
    "flat": lambda t: 999 * MB,
    "noisy": noisy(lambda t: 990 * MB, 2 * MB),
    "falling": lambda t: 999 * MB - t * MB / 2,
    "one jump": lambda t: (500 if t < 300 else 990) * MB,
    "three steps": lambda t: (690 + 100 * min(3, t // 100)) * MB,
    "spikes": lambda t: (990 if t % 40 == 0 else 500) * MB,
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_series_just_under_its_limit_is_never_forecast(name):
    assert shown(watch(HEALTHY[name], 1000 * MB, 1000)) == []


def test_a_level_sawtooth_is_known_after_two_teeth():
    seen = watch(lambda t: leak(t % 47), leak(50), 1000)
    assert max(shown(seen)) < 2 * 47 + 5


def test_a_rising_sawtooth_is_forecast_by_its_peaks():
    forecaster = fed(lambda t: leak(t % 50 + t / 10), range(1020))
    assert forecaster.growth() == pytest.approx(MB / 2, rel=0.05)
    assert forecaster.forecast(leak(49 + 200)).seconds == pytest.approx(980, rel=0.1)


def test_a_cache_that_fills_is_forecast_only_under_a_limit_that_it_will_reach():
    forecaster = fed(lambda t: 900 * MB * -math.expm1(-t / 100), range(100))
    assert forecaster.forecast(1100 * MB) is None
    assert forecaster.forecast(650 * MB).seconds == pytest.approx(29, rel=0.25)


def test_the_figure_counts_down_steadily_under_noise():
    seen = watch(noisy(leak, 5 * MB), leak(600), 500)
    figures = [seen[t].seconds for t in range(100, 500)]
    assert all(-1 < before - after < 3 for before, after in pairwise(figures))


@pytest.mark.parametrize("unit", [1, MB], ids=["a count", "bytes"])
def test_a_forecast_stays_at_the_limit_and_goes_when_room_is_made(unit):
    seen = watch(lambda t: unit * (min(990, 10 * t) if t < 900 else 400), 1000 * unit, 1000)
    assert shown(seen)[-886:] == list(range(15, 901))


def test_a_forecast_outlives_a_pause_near_the_limit_but_not_a_plateau():
    seen = watch(lambda t: leak(min(t, 200)), leak(215), 400)
    assert 220 <= max(shown(seen)) <= 240


def test_a_leak_that_pauses_again_and_again_is_forecast_without_a_break():
    seen = shown(watch(lambda t: leak(t // 25 * 15 + min(t % 25, 15)), leak(300), 490))
    assert seen[0] < 200
    assert seen[seen.index(200) :] == list(range(200, 490))


@pytest.mark.parametrize("idle", [0, 3000])
def test_an_uneven_warm_up_far_below_the_limit_is_never_forecast(idle):
    r = random.Random(3)
    levels = [10 * MB] * idle + list(accumulate(r.expovariate(1 / 10) * MB for _ in range(40)))
    assert shown(watch(lambda t: levels[min(int(t), len(levels) - 1)], 2000 * MB, idle + 100)) == []


def test_the_high_water_mark_follows_a_ragged_rise_until_it_stops():
    r, high_water = random.Random(1), HighWater()
    for t in range(1500):
        high_water.add((t, min(t, 1000) * r.uniform(0.3, 1)))
        if t == 999:
            assert high_water.project(t).rate == pytest.approx(1, rel=0.1)
    assert high_water.project(1499) is None


def test_real_runs_get_a_steady_warning_in_time():
    scores = deaths.total(
        [deaths.judge(Forecaster, trace) for trace in deaths.recorded(deaths.RUNS / "tuning")]
    )
    assert scores["warned"] >= 0.9
    assert scores["covered"] >= 0.8
    assert scores["width"] <= 0.75
    assert scores["flaps"] <= 1
    assert scores["time"] <= 0.29
    assert scores["stuck"] == 1


def test_a_changed_limit_counts_at_once():
    forecaster = fed(leak, range(101))
    assert [round(forecaster.forecast(leak(t)).seconds) for t in (200, 150, 400, 50)] == [100, 50, 300, 0]


@pytest.mark.parametrize("leaked_in_gap", [0, 600], ids=["suspended", "not sampled"])
def test_a_gap_does_not_change_the_rate(leaked_in_gap):
    forecaster = fed(
        lambda t: leak(t if t < 100 else t - 600 + leaked_in_gap), [*range(100), *range(700, 740)]
    )
    assert forecaster.forecast(leak(239 + leaked_in_gap)).seconds == pytest.approx(100, rel=0.05)


def test_asking_every_tick_ends_at_the_same_figure_as_asking_once():
    often = watch(noisy(leak, 5 * MB), leak(600), 300)[299]
    once = fed(noisy(leak, 5 * MB), range(300)).forecast(leak(600))
    assert often.seconds == pytest.approx(once.seconds, rel=0.02)


def test_bad_readings_are_ignored():
    forecaster = Forecaster()
    for t in range(60):
        forecaster.add(t, leak(t))
        for bad in [
            (t, 0),
            (math.nan, 0),
            (math.inf, 0),
            (t + 0.5, math.nan),
            (t + 0.5, math.inf),
            (t + 0.5, -1),
        ]:
            forecaster.add(*bad)
    assert forecaster.forecast(leak(100)) == fed(leak, range(60)).forecast(leak(100))
    assert forecaster.forecast(math.nan) is None
    assert forecaster.forecast(math.inf) is None


def test_a_clock_that_is_set_back_loses_no_history():
    forecaster = Forecaster()
    for t in range(200):
        forecaster.add(1.8e9 + t - 3600 * (t >= 195), leak(t))
    assert forecaster.forecast(leak(2199)).seconds == pytest.approx(2000, rel=0.02)


@given(
    runs=st.lists(
        st.tuples(
            st.integers(1, 30),
            st.sampled_from([-5, 0, 1e-9, 0.001, 0.1, 1, 60, 1e6, 1e300]),
            st.floats(-1e9, 1e12) | st.integers(-3, 3),
        ),
        max_size=12,
    ),
    limit=st.floats(0, 1e15),
)
def test_any_series_gives_an_ordered_finite_forecast_or_none(runs, limit):
    forecaster, t, used = Forecaster(), 0.0, 0.0
    for count, interval, step in runs:
        for _ in range(count):
            t, used = t + interval, max(0.0, used + step)
            forecaster.add(t, used)
            growth, forecast = forecaster.growth(), forecaster.forecast(limit)
            assert growth is None or 0 < growth < math.inf
            if forecast:
                assert (
                    0
                    <= forecast.earliest
                    <= forecast.seconds
                    <= (forecast.latest or forecast.seconds)
                    < math.inf
                )


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=400))
def test_the_history_keeps_the_extremes_in_order_up_to_the_last_reading(values):
    history = Buckets()
    for reading in enumerate(values):
        history.add(reading)
    points = list(history.extremes())
    assert points == sorted(points)
    assert points[-1] == (len(values) - 1, values[-1])
    assert {min(values), max(values)} <= {used for _, used in points}


def test_thirty_times_the_history_takes_under_twice_the_space():
    short, long = (len(pickle.dumps(fed(leak, range(count)))) for count in (2000, 60000))
    assert long < 2 * short


def test_the_scores_on_regular_shapes_meet_the_targets():
    scores = score(Forecaster, list(shapes.traces(seed=11, each=4)))
    assert scores["hits"] >= 0.97
    assert scores["false_alarms"] <= 0.02
    assert scores["covered"] >= 0.9
    assert scores["width"] <= 0.5


def test_the_scores_on_irregular_shapes_hold_up():
    scores = score(Forecaster, list(irregular.traces(seed=11, each=4)))
    assert scores["hits"] >= 0.75
    assert scores["false_alarms"] <= 0.1
    assert scores["covered"] >= 0.75


def test_a_slow_leak_in_a_thinned_history_stays_forecast_once_readings_are_dense():
    series, forecaster, t = noisy(lambda t: leak(t / 3600), MB), Forecaster(), 0
    for gap in [4096] * 16 + [512] * 12 + [64] * 12 + [8] * 12:
        t += gap
        forecaster.add(t, series(t))
    for now in range(t + 1, t + 3600):
        forecaster.add(now, series(now))
        assert forecaster.forecast(leak(40)).seconds == pytest.approx(40 * 3600 - now, rel=0.25)
