from signal import SIGUSR1

import pytest
from msgspec.structs import replace

from jobtop.actions.save import SaveOutcome, SavePlan
from jobtop.automation.auto_save import AutoSave
from jobtop.errors import RefusedError
from jobtop.snapshot import Limit
from jobtop.units import GIB
from tests.support import scripted
from tests.support.samples import Machine, process


class Job:
    """Feeds AutoSave a job's memory, as shares of its limit, and notes the seconds at which it signals."""

    def __init__(self, handler_from=0):
        self.sent, self.said, self.second, self._handler_from = [], [], 0, handler_from

    def plan(self, request):
        if self.second < self._handler_from:
            raise RefusedError("it does not catch SIGUSR1")
        return SavePlan(request.signal, (), reason=request.reason)

    def apply(self, plan):
        self.sent.append(self.second)
        return SaveOutcome(plan.signal, (), reason=plan.reason)

    def run(self, share_at, seconds, before=300):
        machine, saver = Machine(limit=10 * GIB), AutoSave(self, SIGUSR1, before, self.said.append)
        for self.second in range(seconds):
            main = process(10, rss=int(share_at(self.second) * 10 * GIB))
            saver.offer(machine.tick(main, attached=main.id))
            saver.wait(30)
        return self.sent


@pytest.mark.parametrize(("life", "before"), [(1500, 300), (100, 20)])
def test_a_steady_leak_is_signalled_once_and_in_time(life, before):
    [sent] = Job().run(lambda second: second / life, life, before)
    assert before <= life - sent <= 2 * before


def test_a_job_that_lives_for_less_than_the_margin_is_still_signalled():
    [sent] = Job().run(lambda second: second / 60, 60)
    assert 45 <= sent <= 54


def test_a_leap_to_the_limit_is_signalled_with_no_forecast():
    assert Job().run(lambda second: 0.3 if second < 50 else 0.93, 60) == [50]


@pytest.mark.parametrize(
    "share_at",
    [
        pytest.param(lambda second: min(second / 100, 0.7), id="warms up"),
        pytest.param(lambda second: min(second / 600, 0.45), id="loads for long"),
        pytest.param(lambda second: 0.3 + min(max(second - 400, 0) / 60, 0.4), id="evaluates later"),
        pytest.param(lambda second: 0.3 + second % 50 / 120, id="saw-toothed"),
    ],
)
def test_a_job_that_stays_clear_of_its_limit_never_is(share_at):
    assert Job().run(share_at, 600) == []


@pytest.mark.parametrize(("percents", "expected"), [((94, 94, 94), []), ((50, 70, 94), [2])])
def test_a_dev_shm_that_was_full_before_the_job_began_is_no_reason(percents, expected):
    job = Job()
    saver = AutoSave(job, SIGUSR1, 300, job.said.append)
    for job.second, used in enumerate(percents):
        snapshot = scripted.snapshot(scripted.process(10), clock=job.second)
        saver.offer(replace(snapshot, limits=(Limit("shm", "/dev/shm", used, 100),)))
        saver.wait(30)
    assert job.sent == expected


def test_a_job_that_installs_its_handler_late_gets_it_then_and_is_warned_once():
    job = Job(handler_from=5)
    [sent] = job.run(lambda _: 0.95, 30)
    assert 5 <= sent <= 10
    assert [line.split(":")[0] for line in job.said] == ["warning", "checkpoint signal"]


@pytest.mark.parametrize(("limit", "expected"), [(900, 599), (120, 60)])
def test_a_time_limit_is_signalled_in_time_but_not_in_the_first_half_of_a_short_one(limit, expected):
    job = Job()
    saver = AutoSave(job, SIGUSR1, 300, job.said.append)
    for job.second in range(limit):
        fields = {"train": {"end_time": 1.7e9 + limit}}
        saver.offer(scripted.snapshot(scripted.process(10), clock=job.second, jobs=fields))
        saver.wait(30)
    assert job.sent == [expected]
