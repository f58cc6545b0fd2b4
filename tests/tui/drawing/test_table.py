import pytest

from jobtop.units import MIB, MINUTE
from jobtop_tui.drawing.columns import COLUMNS, Column
from jobtop_tui.drawing.rows import RowList
from jobtop_tui.drawing.styled_text import text_of
from jobtop_tui.drawing.table import Table, named_command
from jobtop_tui.drawing.view import View
from tests.support.scripted import process, snapshot


def rows_at_80(shown):
    row_list = RowList()
    row_list.update(shown)
    return [text_of(Table.of(shown, 80, 99).line(row, shown.clock)) for row in row_list.rows()]


def test_only_jobs_that_share_a_name_show_their_ids():
    names = {"tree:1": {"name": "train.py"}, "tree:2": {"name": "train.py"}, "tree:3": {"name": "eval.py"}}
    rows = rows_at_80(snapshot(*(process(pid, job=f"tree:{pid}") for pid in (1, 2, 3)), jobs=names))
    assert [job in row for job, row in zip(names, rows[::2], strict=True)] == [True, True, False]


def test_jobs_that_share_a_name_show_their_folders():
    jobs = {f"tree:{n}": {"name": "train.py", "folder": f"/home/ml/runs/lr{n}"} for n in (1, 2)}
    rows = rows_at_80(snapshot(*(process(pid, job=f"tree:{pid}") for pid in (1, 2)), jobs=jobs))
    assert ["runs/lr1/" in rows[0], "runs/lr2/" in rows[2]] == [True, True]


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


def test_one_more_entry_gives_a_column_its_title_its_cells_and_its_order(monkeypatch):
    parent = Column(
        "PPID",
        "The parent's pid",
        width=lambda _: 5,
        of_process=lambda process: process.ppid,
        of_fold=lambda fold: fold[0].ppid,
        of_job=lambda _: 0,
        cell=lambda ppid, _: (str(ppid or ""), ""),
        order=lambda ppid: -ppid,
    )
    monkeypatch.setattr("jobtop_tui.drawing.table.COLUMNS", (*COLUMNS, parent))
    shown = snapshot(process(1, "first", ppid=77), process(2, "second", ppid=88))
    row_list, table = RowList(View(flat=True, sort=parent)), Table.of(shown, 80, 99)
    row_list.update(shown)
    assert "PPID▾COMMAND" in text_of(table.heading(row_list.view))
    ends = [text_of(table.line(row, shown.clock)).split()[-2:] for row in row_list.rows()]
    assert ends == [["88", "second"], ["77", "first"]]
