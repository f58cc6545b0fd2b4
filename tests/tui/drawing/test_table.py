import pytest

from jobtop.units import MIB, MINUTE
from jobtop_tui.drawing.rows import RowList
from jobtop_tui.drawing.styled_text import text_of
from jobtop_tui.drawing.table import Table, named_command
from tests.support.scripted import process, snapshot


def rows_at_80(shown):
    outline = RowList()
    outline.update(shown)
    return [text_of(Table.of(shown, 80, 99).line(row, shown.clock)) for row in outline.rows()]


def test_only_jobs_that_share_a_name_show_their_ids():
    names = {"tree:1": {"name": "train.py"}, "tree:2": {"name": "train.py"}, "tree:3": {"name": "eval.py"}}
    rows = rows_at_80(snapshot(*(process(pid, job=f"tree:{pid}") for pid in (1, 2, 3)), jobs=names))
    assert [job in row for job, row in zip(names, rows[::2], strict=True)] == [True, True, False]


@pytest.mark.parametrize(
    ("name", "code", "shown"),
    [
        ("python", "from multiprocessing.resource_tracker import main;main(3)", "mp.resource_tracker"),
        ("python", "import sys; from multiprocessing.forkserver import main", "mp.forkserver"),
        ("pt_data_worker", "from multiprocessing.spawn import spawn_main", "pt_data_worker"),
        ("python", "from multiprocessing import Pool", "python"),
    ],
)
def test_a_helper_of_multiprocessing_is_named_before_its_command(name, code, shown):
    assert text_of(named_command(name, ("/env/bin/python", "-c", code))).split()[0] == shown


@pytest.mark.parametrize(("rate", "minutes", "shown"), [(2, 1, False), (2, 10, True), (20, 1, True)])
def test_slow_growth_is_shown_only_once_a_process_has_warmed_up(rate, minutes, shown):
    growing = process(1, growth=rate * MIB / MINUTE)
    assert (f"+{rate}M/min" in rows_at_80(snapshot(growing, clock=minutes * MINUTE))[1]) == shown
