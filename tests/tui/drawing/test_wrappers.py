import pytest
from msgspec.structs import replace

from jobtop.analysis.history import Histories
from jobtop.snapshot import Finding
from jobtop.units import GIB, MIB
from jobtop_tui.drawing.columns import BY_TITLE
from jobtop_tui.drawing.main_view import MainView
from jobtop_tui.drawing.styled_text import text_of
from jobtop_tui.drawing.view import View
from tests.support.scripted import process, snapshot

SHELL = process(1, "bash", "launch.sh")
TIMEOUT = process(2, "timeout", "1h", "python", "train.py", ppid=1)
TEE = process(3, "tee", "log", ppid=1)
WORKER = process(4, "python", "train.py", ppid=2, rss=GIB)
CHAIN = SHELL, TIMEOUT, TEE, WORKER


def view_of(*processes, **fields):
    return MainView(snapshot(*processes, **fields), Histories())


def listed(view):
    return [row.job.id if row.job else row.processes[0].pid for row in view.row_list.rows()]


def test_wrappers_fold_into_the_worker_and_an_action_takes_the_worker_alone():
    view = view_of(*CHAIN)
    assert listed(view) == ["train", 4]
    assert any("python train.py  with bash, tee, timeout" in text_of(line) for line in view.draw(120, 24))
    view.cursor.go_to(WORKER.id)
    assert view.targets("kill").processes == (WORKER,)


@pytest.mark.parametrize(
    ("command", "folds"),
    [
        (("never-heard-of", "--pin", "0", "python", "/srv/train.py"), True),
        (("uv", "run", "train.py"), True),
        (("python", "sweep.py"), False),
        (("python", "train.py", "--devices", "2"), False),
    ],
)
def test_a_wrapper_is_a_parent_that_was_given_its_childs_program(command, folds):
    assert (listed(view_of(process(2, *command), WORKER)) == ["train", 4]) == folds


@pytest.mark.parametrize(
    "trait",
    [{"state": "stopped"}, {"rss": GIB}, {"cpu_percent": 90.0}, {"gpu_memory": MIB}, {"rank": 0}],
    ids=str,
)
def test_a_wrapper_that_matters_keeps_its_row(trait):
    assert listed(view_of(replace(TIMEOUT, **trait), WORKER)) == ["train", 2, 4]


def test_a_fold_of_wrappers_hides_no_orphan_and_no_zombie():
    assert 2 in listed(view_of(*CHAIN, findings=(Finding("orphans", (2, 4), "", "a"),)))
    assert listed(view_of(SHELL, TIMEOUT, replace(TEE, state="zombie"), WORKER)) == ["train", 1, 4, 3]
    assert listed(view_of(TIMEOUT, replace(WORKER, state="zombie"))) == ["train", 2, 4]


def test_wrappers_are_reached_by_opening_the_row_by_the_flat_list_and_by_a_filter():
    view = view_of(*CHAIN)
    view.cursor.go_to(WORKER.id)
    view.set_open(True)
    assert listed(view) == ["train", 1, 2, 4, 3]
    view.set_open(False)
    assert (listed(view), view.cursor.key) == (["train", 4], WORKER.id)
    view.set_view(View(flat=True))
    assert sorted(listed(view)) == [1, 2, 3, 4]
    view.set_view(View(text="timeout"))
    assert listed(view) == ["train", 1, 2]


def test_the_cursor_stays_on_a_shell_that_starts_a_program():
    view = view_of(SHELL)
    view.cursor.go_to(SHELL.id)
    view.update(snapshot(*CHAIN), view.histories)
    assert view.targets("kill").processes == (SHELL,)


def test_wrapped_siblings_sort_by_what_their_rows_show():
    small = process(5, "bash", "b.sh", rss=50 * MIB), process(6, "python", "b.py", ppid=5)
    view = view_of(*CHAIN, *small)
    view.set_view(View(sort=BY_TITLE["MEM"]))
    assert listed(view) == ["train", 4, 6]
    view.update(snapshot(*CHAIN, small[0], replace(small[1], rss=2 * GIB)), view.histories)
    assert listed(view) == ["train", 6, 4]


def test_the_rows_of_a_job_add_up_whatever_is_folded_or_closed():
    workers = [process(pid, "worker", ppid=4, rss=GIB, pss=100 * MIB) for pid in (5, 6)]
    view = view_of(SHELL, TIMEOUT, TEE, replace(WORKER, pss=300 * MIB), *workers)
    for is_open in (True, False):
        view.row_list.set_open(WORKER.id, is_open)
        rows = [row for row in view.row_list.rows() if not row.job]
        assert sum(BY_TITLE["MEM"].of_processes(row.figures).used for row in rows) == 530 * MIB


def test_jobs_of_shells_or_of_jobtop_come_last_and_closed_unless_there_is_nothing_else():
    shells = process(1, "tmux: server", job="tmux"), process(2, "bash", ppid=1, job="tmux")
    others = process(3, "jobtop", ppid=2, job="jobtop"), process(4, "bash", "go.sh", ppid=2, job="go.sh")
    work = process(5, "sleep", "60", ppid=4, job="nap", rss=MIB)
    assert listed(view_of(*shells, *others, work)) == ["nap", 5, "tmux", "go.sh", "jobtop"]
    assert listed(view_of(*shells)) == ["tmux", 1, 2]
    assert listed(view_of(replace(shells[1], cpu_percent=99.0), work)) == ["tmux", 2, "nap", 5]


def test_an_idle_shell_comes_after_its_siblings():
    family = process(1, "agent"), process(2, "bash", ppid=1), process(3, "python", ppid=1)
    assert listed(view_of(*family)) == ["train", 1, 3, 2]


@pytest.mark.parametrize("width", [40, 60, 80, 120])
def test_a_job_shows_its_name_at_every_width(width):
    view = view_of(WORKER, jobs={"train": {"name": "finetune_llama_lora.py"}})
    assert any(text_of(line).startswith(" ▾ fine") for line in view.draw(width, 24))
