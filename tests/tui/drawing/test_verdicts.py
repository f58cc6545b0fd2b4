import pytest

from jobtop.analysis.history import Histories
from jobtop.snapshot import Finding
from jobtop.units import GIB, MIB
from jobtop_tui.drawing.details import DetailsPage
from jobtop_tui.drawing.findings import offered
from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.styled_text import text_of
from tests.support.scripted import process, snapshot

SUMMARY = "finetune_llama_lora.py reaches its 64G limit in ~42m (35-55m) at this rate: rank 3 grows 410M/min"
LEAK = Finding("oom-soon", (1,), SUMMARY, "leak", remedy="Save it.", action="gc", job="train")
ORPHANS = Finding("orphans", (2,), "1 worker outlived its job", "orphans", action="kill", job="old")
PROCESSES = process(1, held=GIB), process(2, job="old")


def screen(view):
    return "\n".join(map(text_of, view.draw(80, 23)))


@pytest.mark.parametrize(
    ("finding", "keys"),
    [
        (LEAK, ("why", "save", "gc")),
        (ORPHANS, ("kill",)),
        (Finding("stuck", (1,), "", "a", action="kill", job="train"), ("why", "kill")),
        (Finding("oom-soon", (), "", "a", job="train"), ("details",)),
    ],
)
def test_a_finding_offers_to_look_before_it_offers_to_act(finding, keys):
    assert offered(finding) == keys


@pytest.mark.parametrize("action", ["why", "save"])
def test_before_the_cursor_moves_a_key_takes_the_finding_that_offers_it(action):
    assert MainView(snapshot(*PROCESSES, findings=(ORPHANS, LEAK)), Histories()).chosen(action) == LEAK


def test_each_of_many_findings_is_whole_when_the_cursor_reaches_it():
    findings = tuple(Finding("stuck", (1,), f"{SUMMARY} (number {n})", str(n)) for n in range(9))
    view = MainView(snapshot(*PROCESSES, findings=findings), Histories())
    for n in range(9):
        view.cursor.move(1)
        assert f"(number {n})" in screen(view)
        assert "…" not in screen(view).partition("PID")[0]


def test_details_open_with_what_is_wrong_and_what_to_do():
    shown = snapshot(*PROCESSES, findings=(LEAK,))
    for subject in (LEAK, shown.jobs[0], shown.processes[0]):
        lines = DetailsPage(shown, Histories(), "", {}, 120, 24).lines(subject)
        words = [" ".join(text_of(line).split()) for line in lines[:3]]
        assert words == [f"! {SUMMARY}", "what to do Save it.", "press w why C save g GC"]


@pytest.mark.parametrize(
    ("job", "note"),
    [
        ({"held": 3 * GIB, "memory_source": "cgroup"}, "train: 2G more than its rows: tmpfs"),
        ({"held": 3 * GIB, "limit": 8 * GIB, "limit_counts_rss": True}, "Slurm sums RSS, 2G more"),
        ({"held": GIB + MIB, "memory_source": "cgroup"}, "─" * 80),
    ],
)
def test_the_screen_says_why_a_jobs_rows_do_not_add_up(job, note):
    assert note in screen(MainView(snapshot(PROCESSES[0], jobs={"train": job}), Histories()))
