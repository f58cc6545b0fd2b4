from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from jobtop.snapshot import Finding
from jobtop.units import GIB
from jobtop_tui.drawing.columns import BY_TITLE
from jobtop_tui.drawing.rows import RowList
from jobtop_tui.drawing.view import View
from tests.support.scripted import process, snapshot


def row_list_of(*snapshots, **view):
    row_list = RowList(View(**view))
    for each in snapshots:
        row_list.update(each)
    return row_list


def listed(row_list):
    return [row.job.id if row.job else [p.pid for p in row.processes] for row in row_list.rows()]


processes = st.builds(
    process,
    st.integers(1, 12),
    st.sampled_from(["python", "worker", "bash", "tee"]),
    ppid=st.integers(0, 12),
    start_time=st.sampled_from([0.0, 1.0]),
    job=st.sampled_from(["a", "b"]),
    state=st.sampled_from(["sleeping", "zombie"]),
    rss=st.integers(1, 9),
)


@given(
    st.lists(st.lists(processes | st.integers(1, 12), max_size=8), min_size=1, max_size=6),
    st.sampled_from([{}, {"text": "worker"}, {"problems": True}]),
)
def test_rows_kept_up_to_date_equal_rows_made_afresh(ticks, view):
    """A number ends that pid. Parents are random, so there are loops and reused pids."""
    alive, row_list = {}, RowList(View(sort=BY_TITLE["MEM"], **view))
    for changes in ticks:
        for change in changes:
            alive.pop(change, None) if isinstance(change, int) else alive.update({change.pid: change})
        now = snapshot(*alive.values())
        row_list.update(now)
        assert list(row_list.rows()) == list(row_list_of(now, sort=BY_TITLE["MEM"], **view).rows())
        if not view:
            for job in [row for row in row_list.rows() if row.job and row.open]:
                members = (p for row in row_list.rows() for p in (*row.processes, *row.wrappers))
                assert sorted(p.pid for p in members if p.job == job.key) == sorted(job.job.pids)


def test_a_tree_deeper_than_pythons_stack_keeps_every_row_and_a_short_indent():
    chain = [process(pid, ppid=pid - 1) for pid in range(1, 10_001)]
    rows = list(row_list_of(snapshot(*chain)).rows())
    assert len(rows) == 10_001
    assert max(len(row.branch) for row in rows) < 40


def test_only_siblings_with_the_same_name_and_command_fold():
    family = [process(1), *(process(pid, "worker", ppid=1) for pid in (2, 3, 4))]
    family += [process(5, "worker", "--other", ppid=1), process(6, "worker", ppid=5)]
    assert listed(row_list_of(snapshot(*family))) == ["train", [1], [2, 3, 4], [5], [6]]


def test_whatever_is_closed_counts_its_zombies_and_orphans():
    family = [process(1), process(2, "worker", ppid=1), process(3, "worker", ppid=1, state="zombie")]
    row_list = row_list_of(snapshot(*family, findings=(Finding("orphans", (2,), "", "id"),)))
    for closed in (None, family[0].id, "train"):
        row_list.set_open(closed, False)
        *_, last = row_list.rows()
        assert (last.open, last.zombies, last.orphans) == (False, 1, 1)


def test_jobs_sort_by_urgency_then_memory_with_system_last_and_closed():
    sizes = {"system": 90, "small": 1, "large": 50, "flagged": 2, "leaking": 3}
    members = [process(pid, job=job, rss=size * GIB) for pid, (job, size) in enumerate(sizes.items(), 1)]
    findings = Finding("oom-soon", (5,), "", "a"), Finding("stuck", (4,), "", "b")
    row_list = row_list_of(snapshot(*members, jobs={"leaking": {"oom_seconds": 60}}, findings=findings))
    assert listed(row_list) == ["leaking", [5], "flagged", [4], "large", [3], "small", [2], "system"]


def test_jobs_of_about_the_same_size_do_not_trade_places():
    steady, row_list = process(1, job="steady", rss=100 * GIB), RowList()
    leaders = []
    for size in (95, 105, 96, 110, 200):
        row_list.update(snapshot(steady, process(2, job="wavering", rss=size * GIB)))
        leaders.append(listed(row_list)[0])
    assert leaders == ["steady"] * 4 + ["wavering"]


def test_the_flat_list_is_by_urgency_then_memory_and_follows_each_change_of_filter():
    members = [process(1, "ab", rss=GIB), process(2, "abc", oom_seconds=9), process(3, "b", rss=9 * GIB)]
    row_list = row_list_of(snapshot(*members, process(4, "c"), findings=(Finding("stuck", (4,), "", "a"),)))
    for text, pids in [("", [2, 4, 3, 1]), ("b", [2, 3, 1]), ("abc", [2]), ("ab", [2, 1]), ("c", [2, 4])]:
        row_list.view = View(flat=True, text=text)
        assert listed(row_list) == [[pid] for pid in pids]


def test_a_filter_keeps_ancestors_and_looks_inside_system():
    family = [process(1, "agent"), process(2, "python", "Train.py", ppid=1), process(3, "other", ppid=1)]
    family += [process(4, "sshd", job="system")]
    family = [replace(member, job="one") if member.job == "train" else member for member in family]
    assert listed(row_list_of(snapshot(*family), text="train.PY")) == ["one", [1], [2]]
    assert listed(row_list_of(snapshot(*family), text="sshd")) == ["system", [4]]


def test_ranks_do_not_fold_but_the_workers_of_one_do():
    unranked = [process(pid, "python", ppid=1, job="a") for pid in (2, 3, 4)]
    ranked = [replace(p, rank=rank) for p, rank in zip(unranked, (0, 1, 1), strict=True)]
    assert listed(row_list_of(snapshot(*unranked))) == ["a", [2, 3, 4]]
    assert listed(row_list_of(snapshot(*unranked), snapshot(*ranked))) == ["a", [2], [3, 4]]
    assert listed(row_list_of(snapshot(*ranked), text="rank 0")) == ["a", [2]]
