import pytest

from jobtop.analysis.dedup import FORGET_SECONDS, FindingDeduplicator
from jobtop.sample.tick import MetadataFile
from jobtop.snapshot import Finding, Node, Snapshot


@pytest.fixture
def announce():
    """A function that gives the new subjects of each finding that is new in the next snapshot."""
    deduplicator = FindingDeduplicator()

    def new_subjects(*findings, clock=0):
        snapshot = Snapshot(time=clock, clock=clock, host="a", node=Node(1), findings=findings)
        return [item.subjects for item in deduplicator.items(snapshot)]

    return new_subjects


def orphans(*subjects, pids=()):
    return Finding("orphans", pids, "", f"orphans:{subjects[0]}", subjects=subjects)


def filling(job, *pids):
    return Finding("oom-soon", pids, "", "oom-soon:GPU0", job=job)


def test_a_finding_is_new_with_each_new_subject_and_not_as_its_count_or_id_changes(announce):
    assert announce(orphans("a", "b")) == [("a", "b")]
    assert announce(orphans("a", "b", pids=(7, 8))) == []
    assert announce(orphans("b")) == []
    assert announce(orphans("a", "b")) == []
    assert announce(orphans("a", "b", "c")) == [("c",)]


def test_a_subject_is_forgotten_only_after_a_long_absence(announce):
    announce(orphans("a", "b"))
    assert announce(orphans("a"), clock=FORGET_SECONDS) == []
    assert announce(orphans("a", "b"), clock=FORGET_SECONDS + 1) == [("b",)]


def test_another_job_at_the_same_limit_is_new_and_a_regrouped_one_is_not(announce):
    assert announce(filling("tree:1", 1, 2)) == [()]
    for same in (filling("tree:1", 3), filling(None, 3, 4), filling("launch:1", 2), filling("tree:1")):
        assert announce(same) == []
    assert announce(filling("tree:9", 9)) == [()]


def test_a_second_kill_is_new_while_the_first_stands(announce):
    first, second = (Finding("oom-killed", (), "", f"oom-killed:{n}", job="slurm:1") for n in (1, 2))
    assert (announce(first), announce(second, first), announce(second)) == ([()], [()], [])


def test_orphans_are_not_new_again_when_the_one_that_named_them_ends(announce):
    assert announce(Finding("orphans", (7, 8), "", "orphans:7")) == [()]
    assert announce(Finding("orphans", (8,), "", "orphans:8")) == []
    assert announce(Finding("orphans", (9,), "", "orphans:9")) == [()]


def test_a_file_whose_job_was_started_again_is_announced_when_that_dies_too():
    deduplicator, stale = FindingDeduplicator(), Finding("stale-metadata", (), "", "", subjects=("a.pid",))

    def announced(verdict, *findings):
        files = (MetadataFile("a.pid", "pid", verdict, ()),)
        snapshot = Snapshot(time=0, clock=0, host="a", node=Node(1), findings=findings, metadata=files)
        return len(deduplicator.of(snapshot))

    turns = [("stale", stale), ("unknown",), ("stale", stale), ("live",), ("stale", stale)]
    assert [announced(*turn) for turn in turns] == [1, 0, 0, 0, 1]
