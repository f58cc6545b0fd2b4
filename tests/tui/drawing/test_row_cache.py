"""The rows that are kept from frame to frame are those that a fresh view would draw."""

from msgspec.structs import replace

from jobtop.analysis.history import Histories
from jobtop.units import GIB, MIB
from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.rows import View
from jobtop_tui.drawing.shown import MAX_SUMMED, shown_pids
from tests.support.scripted import process, snapshot


def test_a_sparkline_moves_on_after_its_process_has_stopped_changing():
    small, large, flat = (process(pid, f"job{pid}", rss=rss) for pid, rss in [(1, MIB), (1, GIB), (2, GIB)])
    histories, view, frames = Histories(), None, []
    for tick in range(70):
        now = snapshot(large if 25 <= tick < 28 else small, flat)
        now = replace(now, clock=now.clock + tick)
        histories.add(now)
        view = view or MainView(now, histories)
        view.update(now, histories)
        fresh = MainView(now, histories)
        view.span = fresh.span = 20 if tick < 60 else 60
        frames.append(view.draw(120, 24))
        assert frames[-1] == fresh.draw(120, 24)
    assert frames[30] != frames[40] != frames[55] != frames[65]


def test_the_pids_shown_are_those_of_the_rows_in_view_and_of_their_smaller_sums():
    def shown(count, **choices):
        view = MainView(snapshot(*(process(pid, f"job{pid}") for pid in range(1, count + 1))), Histories())
        view.set_view(View(**choices))
        view.draw(80, 24)
        return shown_pids(view, 24), view.page

    assert shown(MAX_SUMMED)[0] == set(range(1, MAX_SUMMED + 1))
    pids, page = shown(MAX_SUMMED + 1)
    assert pids == set(range(1, page))
    assert shown(5, problems=True)[0] is None
