import pytest

from jobtop.analysis.findings.dedup import FORGET_SECONDS, FindingDeduplicator
from jobtop.snapshot import Finding, Node, Snapshot


@pytest.fixture
def told():
    """For each finding that is news in the next snapshot, its new subjects."""
    news = FindingDeduplicator()

    def tell(*findings, clock=0):
        snapshot = Snapshot(time=clock, clock=clock, host="a", node=Node(1), findings=findings)
        return [item.subjects for item in news.items(snapshot)]

    return tell


def orphans(*heads, pids=()):
    return Finding("orphans", pids, "", f"orphans:{heads[0]}", subjects=heads)


def filling(job, *pids):
    return Finding("oom-soon", pids, "", "oom-soon:GPU0", job=job)


def test_a_finding_is_new_with_each_new_subject_and_not_as_its_count_or_id_changes(told):
    assert told(orphans("a", "b")) == [("a", "b")]
    assert told(orphans("a", "b", pids=(7, 8))) == []
    assert told(orphans("b")) == []
    assert told(orphans("a", "b")) == []
    assert told(orphans("a", "b", "c")) == [("c",)]


def test_a_subject_is_forgotten_only_after_a_long_absence(told):
    told(orphans("a", "b"))
    assert told(orphans("a"), clock=FORGET_SECONDS) == []
    assert told(orphans("a", "b"), clock=FORGET_SECONDS + 1) == [("b",)]


def test_another_job_at_the_same_limit_is_news_and_a_regrouped_one_is_not(told):
    assert told(filling("tree:1", 1, 2)) == [()]
    for same in (filling("tree:1", 3), filling(None, 3, 4), filling("launch:1", 2), filling("tree:1")):
        assert told(same) == []
    assert told(filling("tree:9", 9)) == [()]


def test_a_second_kill_is_news_while_the_first_stands(told):
    first, second = (Finding("oom-killed", (), "", f"oom-killed:{n}", job="slurm:1") for n in (1, 2))
    assert (told(first), told(second, first), told(second)) == ([()], [()], [])


def test_orphans_are_not_news_again_when_the_one_that_named_them_ends(told):
    assert told(Finding("orphans", (7, 8), "", "orphans:7")) == [()]
    assert told(Finding("orphans", (8,), "", "orphans:8")) == []
    assert told(Finding("orphans", (9,), "", "orphans:9")) == [()]
