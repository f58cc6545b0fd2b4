import random

from jobtop.analysis.history import History
from jobtop.units import GIB, MIB
from jobtop_tui.drawing.sparkline import Window, area, sparkline


def history_of(values):
    history = History()
    for clock, value in enumerate(values):
        history.add(clock, value)
    return history


def test_noise_is_not_stretched_to_full_height():
    noise = random.Random(1)
    assert sparkline([GIB + noise.randrange(10 * MIB) for _ in range(8)]) == "▁" * 8
    assert sparkline([MIB, 2 * MIB]) == "▁▁"


def test_a_leak_with_no_limit_rises():
    assert sparkline([size * GIB for size in range(1, 9)]) == "▁▂▃▄▅▆▇▇"


def test_against_a_limit_the_height_is_the_share_of_the_limit():
    assert sparkline([None, GIB, 32 * GIB, 64 * GIB, 99 * GIB], 64 * GIB) == " ▁▄▇▇"
    assert area([None, 0, 50, 100], 100, 2) == ["   █", " ▁██"]


def test_a_bucket_shows_its_peak():
    history = history_of([9 * GIB if second == 303 else GIB for second in range(601)])
    assert sparkline(Window.at(600, 0, 10).peaks(history)) == "▁▁▁▁▁▇▁▁▁▁"


def test_the_span_starts_at_the_history_that_there_is_and_is_always_filled():
    assert [Window.at(clock, 0, 10).span for clock in (3, 15, 70, 700)] == [3, 10, 60, 600]
    history = history_of([GIB])
    assert all(None not in Window.at(clock / 3, 0, 10).peaks(history) for clock in range(1, 3000))


def test_buckets_keep_their_edges_from_tick_to_tick():
    assert len({Window.at(clock, 0, 10) for clock in range(661, 721)}) == 1
