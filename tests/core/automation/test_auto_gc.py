"""The pacing, on a simulated job and clock. tests/core/run has it on real ones."""

import pytest
from msgspec.structs import replace

from jobtop.actions.gc import Collection, GcOutcome, GcPlan
from jobtop.automation.auto_gc import AutoGc
from jobtop.errors import RefusedError
from jobtop.snapshot import Limit, Node, Process, Snapshot
from jobtop.units import GIB, HOUR, MIB

LIMIT = 10 * GIB
PROCESS = Process(7, 0.0, 1, "julia", (), "ml", "running", 0.0, 0, None, 0, "job")


class Job:
    def __init__(self, live=GIB, cost=0.5, hooked=True):
        self.live, self.garbage, self.cost, self.hooked = live, 0, cost, hooked
        self.said, self.asked, self.peak, self.clock = [], set(), 0, 0
        self.others = ()

    def plan(self, request):
        assert request.automatic
        self.asked.update(process.pid for process in request.processes)
        if not self.hooked:
            raise RefusedError("no hook")
        return GcPlan(())

    def apply(self, plan):
        freed, self.garbage = self.garbage, 0
        return GcOutcome(
            (Collection(PROCESS.id, "julia", "freed" if freed else "nothing", freed, "", self.cost),)
        )

    def run(self, seconds, *, garbage=0, leak=0, auto=None, limit_of="job"):
        auto = auto or AutoGc(self, 2, self.said.append, job="job")
        for _ in range(seconds):
            self.clock += 1
            self.garbage += garbage
            self.live += leak
            self.peak = max(self.peak, used := self.live + self.garbage)
            limits = (Limit("cgroup", "/job", used, LIMIT, job=limit_of),)
            processes = (replace(PROCESS, rss=used), *self.others)
            auto.offer(
                Snapshot(time=0, clock=self.clock, host="", node=Node(1), processes=processes, limits=limits)
            )
            auto.wait(30)
        return auto


def test_a_long_job_stays_under_its_limit_with_few_collections():
    job = Job()
    auto = job.run(5 * HOUR, garbage=20 * MIB)
    assert 0.75 * LIMIT < job.peak < 0.85 * LIMIT
    assert 45 < auto.collections < 55
    assert job.said == []


@pytest.mark.parametrize(("garbage", "limit_of"), [(MIB, "job"), (9 * MIB, "another")])
def test_nothing_is_collected_unless_its_own_limit_is_near(garbage, limit_of):
    assert Job().run(1000, garbage=garbage, limit_of=limit_of).collections == 0


def test_collections_stay_within_their_share_of_time_and_it_says_so():
    job = Job(cost=2)
    auto = job.run(HOUR, garbage=GIB)
    assert 0.018 * HOUR < auto.seconds <= 0.02 * HOUR + job.cost
    [message] = job.said
    assert "2%" in message


def test_a_young_job_draws_its_share_in_advance_rather_than_die():
    job = Job(cost=1)
    job.run(40, garbage=GIB)
    assert job.peak < LIMIT
    assert job.said == []


def test_the_advance_is_not_spent_while_the_job_is_safe():
    job = Job(live=int(7.8 * GIB), cost=1)
    assert job.run(300, garbage=20 * MIB).seconds <= 0.02 * 300 + job.cost
    assert job.said == []


def test_a_process_that_has_not_grown_is_not_asked():
    job = Job()
    job.others = (replace(PROCESS, pid=8, rss=2 * GIB),)
    job.run(1000, garbage=20 * MIB)
    assert job.asked == {7}


def test_a_forked_process_whose_copies_would_not_fit_collects_only_as_a_last_resort():
    job = Job(live=int(8.5 * GIB))
    job.others = (replace(PROCESS, pid=8, ppid=PROCESS.pid, rss=2 * GIB),)
    auto = job.run(100)
    assert auto.collections == 0
    assert job.run(60, garbage=20 * MIB, auto=auto).collections == 1


def test_a_fast_start_that_ends_well_below_the_limit_is_not_called_a_leak():
    job = Job(live=0)
    assert job.run(2, leak=3 * GIB).collections == 1
    assert job.said == []


def test_a_fast_start_before_the_hook_has_loaded_is_not_called_near_the_limit():
    job = Job(live=0, hooked=False)
    job.run(2, leak=3 * GIB)
    assert (job.asked, job.said) == ({7}, [])


def test_it_backs_off_from_a_leak_and_says_so_once():
    job = Job(live=7 * GIB)
    assert 1 < job.run(3000, leak=MIB).collections <= 6
    [message] = job.said
    assert "leak" in message


def test_garbage_that_comes_after_a_futile_collection_is_still_collected():
    job = Job(live=int(8.2 * GIB))
    auto = job.run(HOUR)
    assert auto.collections == 1
    job.run(HOUR, garbage=5 * MIB, auto=auto)
    assert job.peak < 0.95 * LIMIT


def test_a_job_with_no_hook_is_told_once():
    job = Job(hooked=False)
    job.run(100, garbage=90 * MIB)
    assert len(job.said) == 1
