"""Each OOM kill is announced once, whichever evidence shows it."""

from jobtop.analysis.dedup import FindingDeduplicator
from jobtop.sample.tick import CgroupSample, OomKill
from tests.support.samples import Machine


def announced(*ticks):
    """The summaries that are new at each tick: its seconds, its count of kills, and the pids in its log."""
    machine, deduplicator, found = Machine(), FindingDeduplicator(), []
    for seconds, count, pids in [(1, 0, ()), *ticks]:
        logged = tuple(OomKill(machine.clock + seconds, pid, "python", cgroup="/a/job") for pid in pids)
        cgroups = CgroupSample("/a", oom_kills=count), CgroupSample("/a/job", oom_kills=count)
        snapshot = machine.tick(seconds=seconds, cgroups=cgroups, oom_kills=logged)
        found.append([finding.summary for finding in deduplicator.of(snapshot)])
    return found[1:]


def test_a_second_kill_is_announced_while_the_first_finding_stands():
    first, second, later = announced((1, 1, ()), (0.1, 2, ()), (60, 2, ()))
    assert (len(first), later) == (1, [])
    assert second == ["The kernel OOM-killed 2 processes in /a/job, the last just now"]


def test_a_kill_that_the_log_missed_is_not_taken_for_the_one_before():
    assert list(map(len, announced((1, 1, [7]), (1, 2, ())))) == [1, 1]


def test_a_kill_is_not_announced_again_when_its_counter_is_read_or_an_older_one_is_forgotten():
    ticks = (1, 0, [7]), (3, 1, ()), (300, 2, [8]), (310, 2, ())
    assert list(map(len, announced(*ticks))) == [1, 0, 1, 0]
